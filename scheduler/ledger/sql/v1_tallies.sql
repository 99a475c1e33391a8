SELECT 0::oid AS relation WHERE false
