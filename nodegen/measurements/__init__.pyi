from . import resnets as resnets
from .covers import greedy_packing as greedy_packing
from .covers import smallest_cover as smallest_cover
from .fields import DriftingField as DriftingField
from .fields import arc_so_far as arc_so_far
from .fields import flow as flow
from .fields import random_field as random_field
from .resnets import resnet_trials as resnet_trials
