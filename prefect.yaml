# For a Prefect server and a process worker that are running already. From the folder that holds
# recsys.toml, with nightly-recs installed beside the worker:
#
#   prefect worker start --pool recsys --type process
#   prefect deploy --all
#
# Runs start in the folder from which they were deployed. `recsys schedule` needs none of this.
name: nightly-recs

deployments:
  - name: nightly
    entrypoint: recsys_pipelines.flows.nightly
    parameters: &parameters
      config_file: recsys.toml
      workspace: workspace
    work_pool: &pool
      name: recsys
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC

  - name: backfill
    entrypoint: recsys_pipelines.flows.backfill
    parameters: *parameters
    work_pool: *pool
