# The pooler's service, for Cloud Run. docs/gateway.md says how to deploy it.
FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/dbt-fanout /usr/local/bin/
USER 65532:65532
# It refuses to start until POOLER_TRUST_PROXY, or POOLER_AUDIENCE and POOLER_ALLOW, say who may call.
ENV POOLER_HOST=0.0.0.0 PORT=8080
EXPOSE 8080
ENTRYPOINT ["dbt-fanout", "gateway", "serve"]
