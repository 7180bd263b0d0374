# The image that a Codabench worker runs both programs in. It holds no part of pgdl: the bundle brings the programs.
#   docker build -t NAME .                                     with CUDA for TensorFlow
#   docker build -t NAME --build-arg TENSORFLOW=tensorflow .   without CUDA
#   docker build -t NAME --build-arg TORCH=torch .             with PyTorch, which gets CUDA in TensorFlow's place
FROM python:3.11-slim

ARG TORCH=""
# The two frameworks' builds of cuDNN would overwrite each other.
ARG TENSORFLOW="${TORCH:+tensorflow}"

# scikit-learn is for 2020 entries, many of which import it. Later cuDNNs have no kernels for the V100 and older GPUs.
RUN printf '%s\n' 'nvidia-cudnn-cu12<=9.10.2.21' 'ml-dtypes!=0.7.0' > /tmp/constraints \
 && TENSORFLOW="${TENSORFLOW:-tensorflow[and-cuda]}" \
 && pip install --no-cache-dir -c /tmp/constraints "${TENSORFLOW}==2.22.0" tf-keras==2.22.0 numpy==2.4.6 scipy==1.17.1 \
    h5py tqdm pandas jinja2 matplotlib scikit-learn ${TORCH}

ENV MPLCONFIGDIR=/tmp/matplotlib
