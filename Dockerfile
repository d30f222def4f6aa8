# One image for the API and every kind of worker. torch's Linux wheel brings CUDA with it.
FROM python:3.11-slim-bookworm

# Genesis loads the GL libraries even with no viewer; libseccomp confines the simulator.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        libgl1 libegl1 libegl-mesa0 libgl1-mesa-dri libglib2.0-0 libxrender1 libseccomp2 \
    && rm -rf /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[s3]" && rm -rf /source

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 rewardsmith \
    && install --directory --owner rewardsmith /data/artifacts /data/cache /data/models
USER rewardsmith
WORKDIR /home/rewardsmith
ENV REWARDSMITH_ARTIFACTS_URL=/data/artifacts \
    REWARDSMITH_CACHE=/data/cache \
    HF_HOME=/data/models

EXPOSE 8000
ENTRYPOINT ["rewardsmith"]
CMD ["serve", "--host", "0.0.0.0"]
