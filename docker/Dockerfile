# From the top of the checkout:
#   docker build -f docker/Dockerfile --target cpu -t shardline:0.2.0-cpu .      (or gpu, tpu or serve)

# Any glibc image with Python 3.11-3.13 and its venv module.
ARG BASE_IMAGE=python:3.11-slim-bookworm
# Supplies the launcher of Beam workers. Keep its version that of apache-beam in requirements.txt.
ARG BEAM_IMAGE=apache/beam_python3.11_sdk:2.78.0

FROM ${BEAM_IMAGE} AS beam

FROM ${BASE_IMAGE} AS python
RUN python3 -m venv /opt/shardline && useradd --uid 1000 --user-group --no-create-home --home-dir /tmp shardline
# Caches go to /tmp, so that any user id can run the image.
ENV PATH=/opt/shardline/bin:$PATH VIRTUAL_ENV=/opt/shardline HOME=/tmp PYTHONUNBUFFERED=1

FROM python AS installer
RUN pip install --no-cache-dir --target /installer uv==0.13.15
COPY docker/install.sh /installer/install

FROM python AS source
RUN pip install --no-cache-dir setuptools==84.2.1
COPY . /source
RUN pip install --no-cache-dir --no-deps --no-build-isolation --prefix /built /source

# Serves an .onnx or .tflite file, without TensorFlow:
#   docker run -p 8501:8501 -v "$PWD/model.onnx:/model.onnx:ro" shardline:0.2.0-serve
FROM python AS serve
COPY requirements-serve.txt /opt/shardline/
RUN --mount=type=bind,from=installer,source=/installer,target=/installer \
    sh /installer/install < /opt/shardline/requirements-serve.txt
COPY --from=source /built /opt/shardline
USER 1000:1000
EXPOSE 8501
CMD ["shardline", "serve", "/model.onnx", "--host=0.0.0.0"]

# Model Garden asks for the `tensorflow` wheel by name, so each target installs a pinned list without resolving it.
FROM python AS libraries
COPY requirements.txt /opt/shardline/
RUN --mount=type=bind,from=installer,source=/installer,target=/installer \
    grep -v '^tensorflow==' /opt/shardline/requirements.txt | sh /installer/install

FROM libraries AS tensorflow
RUN --mount=type=bind,from=installer,source=/installer,target=/installer \
    grep '^tensorflow==' /opt/shardline/requirements.txt | sh /installer/install

FROM tensorflow AS gpu
COPY docker/requirements-gpu.txt /opt/shardline/
RUN --mount=type=bind,from=installer,source=/installer,target=/installer \
    sh /installer/install < /opt/shardline/requirements-gpu.txt
# GKE mounts the driver at this path.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=source /built /opt/shardline
USER 1000:1000
CMD ["shardline", "--help"]

FROM libraries AS tpu
COPY docker/requirements-tpu.txt /opt/shardline/
RUN --mount=type=bind,from=installer,source=/installer,target=/installer \
    sh /installer/install < /opt/shardline/requirements-tpu.txt
COPY --from=source /built /opt/shardline
USER 1000:1000
CMD ["shardline", "--help"]

FROM tensorflow AS cpu
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY docker/entrypoint.sh /opt/shardline/entrypoint.sh
# Otherwise Beam's launcher makes a new environment in each worker.
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
COPY --from=source /built /opt/shardline
USER 1000:1000
ENTRYPOINT ["sh", "/opt/shardline/entrypoint.sh"]
CMD ["shardline", "--help"]
