"""The reports' pages, in which users' text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> str:
    environment = Environment(loader=PackageLoader("sst.report", "."), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(**values)
