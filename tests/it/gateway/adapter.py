"""Evaluates each line of standard input with the Python adapter's gateway code, and prints JSON.

Only the connection is ours: a plain one, in place of the Cloud SQL connector's.
"""

import json
import os
import sys
from dataclasses import replace

import pg8000.dbapi
from dbt.adapters.bigquery.gateway.client import CloudSqlGateway
from dbt.adapters.bigquery.gateway.config import CloudSqlGatewayConfig
from dbt.adapters.bigquery.gateway.http_client import PoolerHttpClient
from dbt.adapters.bigquery.gateway.pooler_core import ChangeMetadataPoolerCore, GoogleBqClient
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

# dbt logs to standard output.
answers = os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
port, database, endpoint = sys.argv[1:]


class Gateway(CloudSqlGateway):
    def connect(self) -> pg8000.dbapi.Connection:
        return pg8000.dbapi.connect("postgres", "127.0.0.1", database, int(port))


config = CloudSqlGatewayConfig("p:r:i", user="postgres")
gateway = Gateway(None, config)
client = bigquery.Client("local", AnonymousCredentials(), client_options={"api_endpoint": endpoint})
held = []
names = {
    "gateway": gateway,
    "in_schema": lambda name: Gateway(None, replace(config, schema_name=name)),
    "pooler": ChangeMetadataPoolerCore(GoogleBqClient(client), gateway),
    "service": PoolerHttpClient,
    "enter": lambda context: held.append(context) or context.__enter__(),
    "leave": lambda: held.pop().__exit__(None, None, None),
}
for line in sys.stdin:
    print(json.dumps(eval(line, names), default=str), file=answers, flush=True)
