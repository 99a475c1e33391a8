schedule: "17 * * * *"

policies:
  - table: public.events
    interval: 1 month
    ahead: 3 months
    retain: 12 months
    before_expire: public.roll_up_events  # hourly figures outlast the rows
    create_with: attach  # never blocks writers of events; "auto" calls create_time_partitions
