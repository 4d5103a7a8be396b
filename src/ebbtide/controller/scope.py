"""Which Applications and sets are this replica's to reconcile."""

from dataclasses import dataclass

from ebbtide.argo.application import Application
from ebbtide.controller.control_plane import ControlPlane
from ebbtide.controller.replicas.shares import Shares


@dataclass(frozen=True)
class Scope:
    control: ControlPlane
    shares: Shares
    beside_argocd: bool = False
    read_only: bool = False

    def is_ebbtides(self, application: Application) -> bool:
        """False if it is left to Argo CD, or is not to be reconciled at all."""
        if self.beside_argocd:
            return application.skips_reconcile and application.managed
        return application.managed or not application.skips_reconcile

    def answers_for(self, application: Application) -> bool:
        return self.is_ebbtides(application) and self.shares.holds(application)

    def takes(self, application: Application) -> bool:
        """An app whose cluster is paused is let go of as it is, just as when it passes to another replica."""
        return self.answers_for(application) and not self.control.pause_of(application)

    @property
    def leads(self) -> bool:
        return self.shares.leads

    @property
    def replaces_argocd(self) -> bool:
        """If not, sets are another controller's, and their Applications leave like any other."""
        return not (self.beside_argocd or self.read_only)
