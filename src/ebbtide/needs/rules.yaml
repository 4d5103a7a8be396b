# What inference cannot see about well-known products. The format is the one that --rules takes.
rules:
  # Config that is written at run time.
  - objects: {group: cert-manager.io, kind: Certificate}
    makes: {kind: Secret, nameFrom: spec.secretName}
  - objects: {group: cert-manager.io, kind: Certificate}
    needs: {kind: "*Issuer", nameFrom: spec.issuerRef.name}
    onCreate: exists
    orderOnly: true
    because: it is issued by it
  - objects: {group: external-secrets.io, kind: ExternalSecret}
    makes: {kind: Secret, nameFrom: spec.target.name}
  - objects: {group: bitnami.com, kind: SealedSecret}
    makes: {kind: Secret, nameFrom: metadata.name}
  - objects: {group: "*.*", kind: "*"}
    makes:
      kind: Secret
      nameFrom: spec.writeConnectionSecretToRef.name
      namespaceFrom: spec.writeConnectionSecretToRef.namespace

  # Controllers that are started at run time.
  - objects: {group: kafka.strimzi.io, kind: "Kafka[TU]*"}
    needs: {group: kafka.strimzi.io, kind: Kafka, nameFromLabel: strimzi.io/cluster}
    onCreate: exists
    because: that cluster's entity operator reconciles it
  - objects: {group: "*.*", kind: "*", finalizer: finalizer.managedresource.crossplane.io}
    needs: &provider {group: pkg.crossplane.io, kind: Provider}
    onCreate: ignore
    orderOnly: true
    because: a provider deletes the external resource
  - objects: {group: "*.*", kind: "*ProviderConfig"}
    needs: *provider
    onCreate: ignore
    orderOnly: true
    because: a provider releases it
  - objects: {group: "", kind: PersistentVolume, where: {spec.csi.driver: "*.csi.ceph.com"}}
    needs: {group: ceph.rook.io, kind: Ceph*}
    onCreate: ignore
    orderOnly: true
    because: the volume's data is in Ceph
  - objects: {group: "", kind: PersistentVolume, where: {spec.csi.driver: driver.longhorn.io}}
    needs: {group: apps, kind: "D*", name: "longhorn-[md]*"}
    onCreate: ignore
    because: Longhorn serves the volume
  - objects: {group: "", kind: PersistentVolume, where: {spec.csi.driver: driver.longhorn.io}}
    needs: {group: apps, kind: Deployment, name: csi-*, namespace: longhorn-system}
    onCreate: ignore
    because: Longhorn's provisioner deletes the volume

  # Clean-up that needs a sibling.
  - objects: {group: keycloak.org, kind: "Keycloak[CU]*"}
    needs: {group: keycloak.org, kind: KeycloakRealm, selectorFrom: spec.realmSelector}
    onCreate: exists
    because: its clean-up is skipped without the realm
  - objects: {group: keycloak.org, kind: KeycloakRealm}
    needs: {group: keycloak.org, kind: Keycloak, selectorFrom: spec.instanceSelector}
    onCreate: exists
    because: its clean-up calls that server
  - objects: {group: postgresql.cnpg.io, kind: "*", finalizer: cnpg.io/*}
    needs: {group: postgresql.cnpg.io, kind: Cluster, nameFrom: spec.cluster.name}
    onCreate: exists
    because: that cluster's Pods do its clean-up
  - objects: {group: ceph.rook.io, kind: "Ceph[BFNOR]*"}
    needs: {group: ceph.rook.io, kind: CephCluster}
    onCreate: ignore
    orderOnly: true
    because: a cluster does not go while it has pools or stores
  - objects: {group: argoproj.io, kind: Application}
    needs: {group: argoproj.io, kind: AppProject, nameFrom: spec.project}
    onCreate: exists
    because: an Application cannot be deleted without its project
  - objects: {group: argoproj.io, kind: ApplicationSet}
    needs: {group: argoproj.io, kind: AppProject, nameFrom: spec.template.spec.project}
    onCreate: exists
    because: its Applications cannot be deleted without their project

  # Controllers that clean up with no finalizer, after objects that need bear no annotation of theirs.
  - objects:
      kind: Deployment
      where:
        spec.template.spec.containers.image: &external-dns "*/external-dns[:@]*"
        spec.template.spec.containers.args: --source=ingress
    actsOn: {group: networking.k8s.io, kind: Ingress}
    because: &records it deletes the DNS records at its next poll
  - objects:
      kind: Deployment
      where:
        spec.template.spec.containers.image: *external-dns
        spec.template.spec.containers.args: --source=gateway-*route
    actsOn: {group: gateway.networking.k8s.io, kind: "*Route"}
    because: *records
  - objects:
      kind: Deployment
      where:
        spec.template.spec.containers.image: *external-dns
        spec.template.spec.containers.args: --source=crd
    actsOn: {group: externaldns.k8s.io, kind: DNSEndpoint}
    because: *records

  # Controllers that read annotations, but leave nothing behind.
  - objects:
      kind: Deployment
      where:
        spec.template.spec.containers.image: *external-dns
        spec.template.spec.containers.args: --policy=*-only
    settleSeconds: 0
  - objects: {kind: "D*", where: {spec.template.spec.containers.image: "*/cert-manager-*"}}
    settleSeconds: 0
  - objects: {kind: "D*", where: {spec.template.spec.containers.image: "*ingress-nginx/controller*"}}
    settleSeconds: 0
  - objects: {kind: "D*", where: {spec.template.spec.containers.image: "*traefik[:@]*"}}
    settleSeconds: 0
  - objects: {kind: "D*", where: {spec.template.spec.containers.image: "*/metallb/*"}}
    settleSeconds: 0
  - objects: {kind: "D*", where: {spec.template.spec.containers.image: "*/linkerd/*"}}
    settleSeconds: 0
  - objects: {kind: "D*", where: {spec.template.spec.containers.image: "*istio*/*"}}
    settleSeconds: 0
  - objects: {kind: "D*", where: {spec.template.spec.containers.image: "*/cilium/*"}}
    settleSeconds: 0

  # Deletions that are refused.
  - objects: {group: longhorn.io, kind: Setting}
    leave: true
    because: Longhorn's webhook refuses to delete it, so it goes with its CRD or Namespace
  - objects: {group: apps, kind: DaemonSet, name: longhorn-manager}
    warn: Longhorn's own uninstaller runs only once its setting deleting-confirmation-flag is true

  # Finalizers that another object's deletion releases.
  - objects: {group: "", kind: "*", finalizer: ceph.rook.io/disaster-protection}
    goesWith: {group: ceph.rook.io, kind: CephCluster}
  - objects: {kind: "*Role*", finalizer: kyverno.io/*}
    goesWith: {group: apps, kind: Deployment, finalizer: kyverno.io/*}

  # What a service mesh or a distribution puts in every Namespace.
  - objects: {group: "", kind: ConfigMap, name: istio-ca-*}
    housekeeping: true
  - objects: {group: "", kind: ConfigMap, name: openshift-service-ca.crt}
    housekeeping: true

  # Controllers that run elsewhere.
  - objects: {group: networking.internal.knative.dev, kind: Ingress, finalizer: "*"}
    warn: Knative's network layer, which is installed separately, must be running to finalize it
