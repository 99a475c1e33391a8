defaults: {interval: 1 year, ahead: 1 year, retain: 2 years}
policies:
  - {table: events, archive: archive}
  - {table: '"Büro 2"."Odd ""Name"""', grace: 90 years}
  - {table: kept, expire: detach}
  - {table: braked, retain: 2 years}
  - {table: fenced, retain: forever}
