"""What the engine asks of a model that trains with more parts than it deploys."""

from typing import Any

from torch import Tensor


class TrainingModel:
    """A mixin. The engine treats any other model as deployed just as it is trained."""

    @classmethod
    def deployed_config(cls, cfg: dict) -> dict:
        """The config of the model to deploy, from this model's. `cfg` is not changed."""
        raise NotImplementedError

    def trained_detector(self) -> Any:
        """The detector that learns, which is the model itself unless it wraps one."""
        return self

    def deployed_state(self) -> dict[str, Tensor]:
        """The weights for `deployed_config`."""
        raise NotImplementedError

    def start_from(self, state: dict[str, Tensor], source: str) -> None:
        """Take the weights of an earlier stage, strictly but for the parts that this stage adds."""
        raise NotImplementedError
