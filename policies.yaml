schedule: "17 * * * *"

policies:
  - table: public.events
    interval: 1 month
    ahead: 3 months
    retain: 12 months
