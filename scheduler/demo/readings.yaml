policies:
  - table: public.readings
    interval: 1 month
    ahead: 1 month
    retain: 3 months
