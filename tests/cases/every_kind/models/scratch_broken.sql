{{ oops(
