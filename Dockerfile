# The image that a Codabench worker runs both programs in. It holds no part of pgdl: the bundle brings the programs.
#   docker build -t NAME .                                  with CUDA libraries
#   docker build -t NAME --build-arg TENSORFLOW=tensorflow .   without
#   docker build -t NAME --build-arg TORCH=torch .             with PyTorch too
FROM python:3.11-slim

ARG TENSORFLOW="tensorflow[and-cuda]"
ARG TORCH=""

# scikit-learn is for 2020 entries, many of which import it. Later cuDNNs have no kernels for the V100 and older GPUs.
RUN echo 'nvidia-cudnn-cu12<=9.10.2.21' > /tmp/constraints \
 && pip install --no-cache-dir -c /tmp/constraints "${TENSORFLOW}==2.22.0" tf-keras==2.22.0 numpy==2.4.6 scipy==1.17.1 \
    h5py tqdm pandas jinja2 matplotlib scikit-learn ${TORCH}

ENV MPLCONFIGDIR=/tmp/matplotlib
