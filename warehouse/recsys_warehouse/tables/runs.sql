create table runs as
select
    run_id,
    as_of,
    kind,
    status,
    run_id is not distinct from getvariable('served') as served,
    list_contains(getvariable('history'), run_id) as in_history,
    forced,
    rolled_back,
    scheduled_at,
    started_at,
    finished_at,
    round(epoch(finished_at - started_at), 2) as seconds,
    events,
    users,
    items,
    source,
    models,
    error,
    input_key as input_fingerprint,
    config::json as config,
    versions::json as versions
from record.runs
order by run_id
