"""What the flows need from Prefect: a server, tasks, logs and notifications."""
