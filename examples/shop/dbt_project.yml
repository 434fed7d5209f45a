name: shop
profile: shop

vars:
  # The days that a run of `daily_sales` replaces. `--range day=FIRST..LAST` runs others.
  days: [2026-09-01, 2026-09-02, 2026-09-03]
