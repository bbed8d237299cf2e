# From the checkout's root:
#   docker build --file examples/production/Dockerfile --tag scoring .
FROM python:3.12-slim

# LightGBM needs OpenMP. An Arrow project needs no Java.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /source/
COPY inference_assets /source/inference_assets
# Add what else your models need, such as xgboost-cpu.
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source

COPY examples/production/inference.yaml /project/inference.yaml

# A run writes only to /tmp and to its storage.
ENV INFERENCE_CONFIG=/project/inference.yaml HOME=/tmp \
    DAGSTER_DISABLE_TELEMETRY=1 MLFLOW_DISABLE_TELEMETRY=true
USER 65534
WORKDIR /tmp
ENTRYPOINT ["inference-assets"]
