name: kit
vars: {size: 5}
