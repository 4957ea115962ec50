"""How SlateQ scores documents: a network reads the user once, and gives a vector to multiply with each of them."""

from torch import Tensor, cat, nn

from ding_ext.policies.networks import Network


class TwoTowers(nn.Module):
    """A second network adds features of its own to each document's, so that a score need not be linear in those."""

    def __init__(self, user: nn.Module, document: nn.Module) -> None:
        super().__init__()
        self.document, self.user = document, user

    def forward(self, state: Tensor) -> Tensor:
        return self.user(state)

    def extend(self, documents: Tensor) -> Tensor:
        """[B, n, width] to [B, n, width + more]."""
        return cat([documents, self.document(documents.flatten(0, 1)).unflatten(0, documents.shape[:2])], 2)


def scores(network: Network, state: Tensor, documents: Tensor) -> tuple[Tensor, Tensor]:
    """Each document's score [B, n], and the network's last output [B]. Its first are the vector, then a bias."""
    if isinstance(network.module, TwoTowers):
        documents = network.module.extend(documents)
    output, width = network(state), documents.shape[2]
    if len(documents) < len(state):  # one catalogue for all
        return output[:, :width] @ documents[0].T + output[:, width, None], output[:, -1]
    return (documents * output[:, None, :width]).sum(2) + output[:, width, None], output[:, -1]
