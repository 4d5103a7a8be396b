"""An Application's status, less only what the intended differences name."""


def comparable_status(app):
    status = app.comparable(app.refresh())
    status = {key: value for key, value in status.items() if value != {}}  # Go writes empty structs.
    # See `health-is-inline`.
    status.pop("resourceHealthSource", None)
    for entry in status.get("resources", ()):
        entry.pop("health", None)
    # See `messages`.
    for condition in status.get("conditions", ()):
        del condition["message"]
    if state := status.get("operationState"):
        if state["phase"] != "Succeeded":
            del state["message"]
        state["message"] = state.get("message", "").partition(" (")[0]
        state["operation"] = {key: value for key, value in state["operation"].items() if value}
        results = map(_result, state["syncResult"].pop("resources", ()))
        state["results"] = {f"{each['syncPhase']} {each['kind']}/{each['name']}": each for each in results}
    return status


def _result(entry):
    if "hookType" not in entry and entry.get("hookPhase") == "Running":
        # Argo CD moves the last wave on to Succeeded if it happens to look again, as during a prune.
        entry["hookPhase"] = "Succeeded"
    if not entry["status"].startswith("Prune"):
        del entry["message"]  # Argo CD applies, and so says "configured", where Ebbtide need not write.
    return entry
