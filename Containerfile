# The controller's image. It runs as user 65532, and writes only under /tmp and /var/cache/ebbtide, so its
# root filesystem can be read-only. It needs no init: as process 1, `ebbtide` reaps orphans itself.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY src /source/src
COPY examples /source/examples
# conda-forge builds Argo CD's program only for x86-64.
RUN python -m venv /opt/ebbtide \
    && /opt/ebbtide/bin/pip install --no-cache-dir --constraint /source/requirements.lock '/source[controller,sandbox]' \
    && EBBTIDE_CACHE=/fetched /opt/ebbtide/bin/ebbtide fetch helm helm3 kustomize \
        $([ "$(uname -m)" != x86_64 ] || echo argocd-k8s-auth) \
    && EBBTIDE_HEALTH_CACHE=/opt/ebbtide/share /opt/ebbtide/bin/ebbtide fetch health-checks \
    && cp --dereference /fetched/bin/* /opt/ebbtide/bin/ \
    && /opt/ebbtide/bin/pip uninstall --yes py-rattler

FROM ${BASE}
# ssh refuses to run for a user who is not in /etc/passwd.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 65532 --user-group --home-dir /tmp --no-create-home ebbtide \
    && install --directory --owner=65532 /var/cache/ebbtide
COPY --from=build /opt/ebbtide /opt/ebbtide
ENV PATH=/opt/ebbtide/bin:$PATH HOME=/tmp XDG_CACHE_HOME=/var/cache/ebbtide PYTHONDONTWRITEBYTECODE=1
ENV EBBTIDE_HEALTH_CACHE=/opt/ebbtide/share
USER 65532
VOLUME ["/tmp", "/var/cache/ebbtide"]
EXPOSE 8082
ENTRYPOINT ["ebbtide"]
CMD ["controller", "--listen", "0.0.0.0:8082"]
