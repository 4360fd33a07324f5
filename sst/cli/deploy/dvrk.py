"""`sst-deploy --robot dvrk`: one rollout on the arms."""

from sst.cli.common import show_result
from sst.cli.deploy.settings import Deploy

FLAGS = ("rig", "dry_run", "jog", "token_file")


def run(settings: Deploy) -> None:
    from sst.dvrk.deploy import Deployment, summarise
    from sst.dvrk.station import load_rig, open_station
    from sst.files import check_empty
    from sst.serving.client import open_policy

    rig, out = load_rig(settings.rig), settings.rollouts_folder()
    check_empty(out)
    with open_station(rig, "sst_deploy") as station:
        if settings.jog:
            result = Deployment(station, out, settings.dry_run).run_jog()
        else:
            with open_policy(settings.policy, settings.token_file, settings.geometry, settings.precision) as policy:
                result = Deployment(station, out, settings.dry_run).run_policy(policy, policy.description)
    show_result(result, summarise(result), settings.json)
    if station.operator.interrupted:
        raise KeyboardInterrupt
