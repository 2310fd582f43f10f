# Serves data/policy. It asks no password, so publish its port only where callers are trusted:
#   docker build -t policy . && docker run -p 127.0.0.1:8000:8000 policy
FROM python:3.11-slim
# Elsewhere torch comes with gigabytes of CUDA, which serving never uses.
RUN pip install --no-cache-dir --index-url https://download.pytorch.org/whl/cpu torch
RUN pip install --no-cache-dir \
    fastapi fastapi-offline filelock gymnasium numpy pydantic ruamel.yaml safetensors typer uvicorn
WORKDIR /app
COPY . .
RUN test -d reverie || { apt-get update && apt-get install -y --no-install-recommends git \
    && pip install --no-cache-dir --no-deps --requirement requirements-reverie.txt; }
USER nobody
EXPOSE 8000
CMD ["python", "-m", "reverie", "serve", "--host", "0.0.0.0", "--port", "8000"]
