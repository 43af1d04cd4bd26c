"""Makes random programs and filters, runs them, and prints the outline that each should have.

Run it as a script. The program logs its own entries and exits; a simple model filters that log.
"""

import json
import random
import sys
import types

import nvtxauto

MODULES = {"app": "/work/app.py", "one": "/site-packages/one.py", "two": "/site-packages/two.py"}
FUNCTIONS = [(module, f"{module}{n}") for module in MODULES for n in range(3)]
TEMPLATE = """
def {name}(plan):
    log.append("{name}")
    try:
        for callee, subplan in plan["calls"]:
            try:
                if subplan["steps"]:
                    for _ in table[callee + "_steps"](subplan):
                        pass
                else:
                    table[callee](subplan)
            except KeyError:
                if not plan["catches"]:
                    raise
        if plan["raises"]:
            raise KeyError
    finally:
        log.append(None)

def {name}_steps(plan):
    log.append("{name}_steps")
    try:
        for callee, subplan in plan["calls"]:
            table[callee](subplan)
            log.append(None)
            yield
            log.append("~{name}_steps")
    finally:
        log.append(None)
"""


def make_plan(rng, depth):
    calls = rng.randint(1, 3) if depth < 4 and rng.random() < 0.8 else 0
    return {
        "calls": [(rng.choice(FUNCTIONS)[1], make_plan(rng, depth + 1)) for _ in range(calls)],
        "steps": rng.random() < 0.25,
        "raises": depth > 0 and rng.random() < 0.2,
        "catches": depth == 0 or rng.random() < 0.6,
    }


def make_options(rng):
    patterns = [*MODULES, *(f"{module}:{name}*" for module, name in FUNCTIONS)]
    options = {
        option: rng.sample(patterns, rng.randint(1, 4 if option == "include" else 2))
        for option in ("include", "exclude", "collapse")
        if rng.random() < 0.35
    }
    if rng.random() < 0.3:
        options["max_depth"] = rng.randint(1, 4)
    if rng.random() < 0.3:
        options["own_code"] = True
    if rng.random() < 0.2:
        options["exclude_category"] = [rng.choice(list(MODULES))]
    return options


def model(log, options):
    def matches(option, name):
        return any(p in (name[:3], f"{name[:3]}:{name[:4]}*") for p in options.get(option, ()))

    # Each entry: the shown children, the depth, whether all is dropped, whether in a library.
    root = []
    stack = [(root, 0, False, False)]
    for event in log:
        if event is None:
            stack.pop()
            continue
        name = event.lstrip("~")
        children, depth, dropped, in_library = stack[-1]
        is_library = not name.startswith("app")
        shown = (
            not dropped
            and depth < options.get("max_depth", 99)
            and not (matches("exclude", name) or matches("exclude_category", name))
            and ("include" not in options or matches("include", name))
            and not (options.get("own_code") and is_library and in_library)
        )
        if shown:
            children.append((event, []))
            children, depth, in_library = children[-1][1], depth + 1, is_library
        stack.append((children, depth, dropped or matches("collapse", name), in_library))
    return outline(root)


def outline(nodes):
    return " ".join(name + (f"({outline(below)})" if below else "") for name, below in nodes)


def main(seed, count):
    rng, log, table = random.Random(seed), [], {}
    for module, file in MODULES.items():
        space = types.ModuleType(module).__dict__ | {"log": log, "table": table}
        source = "".join(TEMPLATE.format(name=n) for m, n in FUNCTIONS if m == module)
        exec(compile(source, file, "exec"), space)
        table.update((name, value) for name, value in space.items() if name.startswith(module))
    for case in range(count):
        plan, options = make_plan(rng, 0), make_options(rng)
        if options.get("own_code") and options.keys() & {"include", "exclude", "exclude_category"}:
            # With the outermost function hidden, its caller would decide: keep it shown.
            options = {name: options[name] for name in options.keys() - {"include"}}
            options["exclude"] = [p for p in options.get("exclude", ()) if not p.startswith("app")]
            options.pop("exclude_category", None)
        log.clear()
        with nvtxauto.Profile(False, False, output=f"{case}.sqlite", **options):
            table["app0"](plan)
        print(json.dumps([options, model(log, options)]))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
