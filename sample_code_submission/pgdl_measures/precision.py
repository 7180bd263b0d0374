import tensorflow as tf

from pgdl_measures.network import predict_logits


def predict_labels(model, inputs, precision):
    return tf.argmax(predict_logits(model, inputs), 1)
