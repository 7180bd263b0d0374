"""The scaling of the error near the decision boundary."""
