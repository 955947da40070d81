"""The settings by which a target is followed, lost and found, in every family."""

from dataclasses import dataclass

from ..errors import ModelError


@dataclass(frozen=True)
class Rules:
    # The first four are shares of the target's usual score, since some targets never score highly.
    lost_below: float = 0.22
    found_above: float = 0.6  # to be found again soon, where it was lost or on its trail
    found_elsewhere_above: float = 0.8
    sure_above: float = 0.9  # ends the probation; a find in another scene needs it too
    gone_below: float = 0.45  # a fall to this from a score of 1, in one frame, is a loss too
    probation: int = 25  # frames after a find in which the sweep goes on, in case it was the wrong one
    margin: float = 0.15  # by which another find must then outscore it
    doubt_below: float = 0.65  # under this, and while lost, a score is multiplied by the colours' likeness
    colour_weight: float = 1.0  # the power of that likeness; 0 ignores colours
    learn_above: float = 0.6
    learn_every: int = 10  # frames; 0 keeps the first template
    learn_rate: float = 0.2
    first_share: float = 0.65  # of the kernels, for the first template
    momentum: float = 1.0  # share of a fast target's smoothed velocity by which the search is moved ahead
    steadiness: float = 0.4  # px of the crop: moves smaller than this are mostly noise, and are damped
    wander: float = 0.25  # of a search window: while lost, the look at the last place circles it by this much
    trail_frames: int = 20  # after a loss, in which a faint sighting is followed unreported
    trail_above: float = 0.05  # the score that such a sighting needs
    sweep_step: float = 0.68  # of a search window
    sweep_zoom: float = 1.3  # the sweep's windows show this much more than the tracker's
    border: str = "edge"  # what lies outside the frame; or "mean", for the first frame's mean colour

    def __post_init__(self) -> None:
        if self.border not in ("edge", "mean"):
            raise ModelError(f'the setting border must be "edge" or "mean"; it is {self.border!r}')
        if min(self.sweep_step, self.sweep_zoom) < 0.1:
            raise ModelError("the settings sweep_step and sweep_zoom must be 0.1 or more")
