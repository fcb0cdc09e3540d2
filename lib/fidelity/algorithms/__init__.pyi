from .batch import Batch as Batch
from .batch import Row as Row
from .ewc import EWC as EWC
from .her import HER as HER
from .lcm import LCM as LCM
from .ppo import PPO as PPO
