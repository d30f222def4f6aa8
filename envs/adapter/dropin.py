"""The export's `dropin.py`: the reward inside the user's own class, which stays unmodified."""

import ast
from importlib.resources import files

from rewardsmith.core.schemas.preflight import Preflight

_HEAD = '''"""Pays the reward in reward.py from inside your own environment. It needs only torch.

    from dropin import install

    env = install(make_env(num_envs))

`env.step()` then returns what training paid, in place of the class's own reward. The class's
`reward_scales` and their factor of dt do not apply to it. `extras["reward_terms"]` has the terms.
"""
'''

_INSTALL = '''DT = {dt!r}
HORIZON = {horizon!r}


def install(env, scale=None):
    """Change this one instance, and return it. `scale` defaults to reward.py's SCALE."""
    reward = runpy.run_path(str(Path(__file__).with_name("reward.py")))
    pay_reward(env, reward, DT, HORIZON, reward["SCALE"] if scale is None else scale)
    return env'''


def drop_in(preflight: Preflight) -> str:
    """The text of a file to keep beside `reward.py`. It holds the code that training ran."""
    plain, named, bodies = {"runpy"}, {"pathlib": {"Path"}}, []
    for module in ("discovery.py", "tap.py", "install.py"):
        text = files("rewardsmith.envs.adapter").joinpath(module).read_text("utf-8")
        header_end = 0
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import):
                plain |= {alias.name for alias in node.names}
            elif not isinstance(node, ast.ImportFrom):
                continue
            elif node.module and not node.module.startswith("rewardsmith"):
                named.setdefault(node.module, set()).update(alias.name for alias in node.names)
            header_end = node.end_lineno or 0
        bodies.append("\n".join(text.splitlines()[header_end:]).strip())

    imports = [f"import {name}" for name in sorted(plain)]
    imports += [f"from {name} import {', '.join(sorted(named[name]))}" for name in sorted(named)]
    install = _INSTALL.format(dt=preflight.dt, horizon=preflight.horizon)
    return "\n\n\n".join(["\n".join([_HEAD, *imports]), install, *bodies]) + "\n"
