select {{ sized() }} as size
