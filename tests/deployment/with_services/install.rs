//! The Helm chart, installed in a Kubernetes API server.

use serde_json::{Value, json};
use tenfold_common::api::QueueView;

use super::kubernetes::Kubernetes;
use crate::chart::{CHART, VALUES};
use crate::settings::accepts;

const KINDS: &str = "deployments,statefulsets,services,secrets,configmaps,pvc,pdb,ingresses,httproutes,\
    networkpolicies,scaledobjects,triggerauthentications,servicemonitors,prometheusrules";

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The objects that one installation of the chart made.
struct Release(Vec<Value>);

impl Release {
    /// Installs the chart in a namespace that admits only restricted pods.
    fn install(cluster: &Kubernetes, namespace: &str, values: &[&str]) -> Self {
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        let metadata = json!({ "name": namespace, "labels": labels });
        let object = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": metadata });
        cluster.create(&[object]).unwrap();
        Self::apply(cluster, "install", namespace, values)
    }

    fn apply(cluster: &Kubernetes, verb: &str, namespace: &str, values: &[&str]) -> Self {
        let args = [&[verb, "tenfold", CHART, "--namespace", namespace], values].concat();
        cluster.helm(&args).unwrap();
        Self(cluster.get(namespace, KINDS))
    }

    fn find(&self, kind: &str, component: &str) -> Option<&Value> {
        let name = format!("tenfold-{component}");
        let mut objects = self.0.iter();
        objects.find(|object| object["kind"] == kind && object["metadata"]["name"] == *name)
    }

    fn spec(&self, kind: &str, component: &str) -> &Value {
        &self.find(kind, component).expect(kind)["spec"]
    }

    /// The pods that controllers would make.
    fn pods(&self) -> Vec<Value> {
        let pod = |owner: &Value| {
            let mut spec = owner.pointer("/spec/template/spec")?.clone();
            for claim in items(&owner["spec"]["volumeClaimTemplates"]) {
                let name = &claim["metadata"]["name"];
                let volume =
                    json!({ "name": name, "persistentVolumeClaim": { "claimName": name } });
                spec["volumes"].as_array_mut()?.push(volume);
            }
            let Value::Object(owner) = &owner["metadata"] else {
                return None;
            };
            let metadata = json!({ "name": owner["name"], "namespace": owner["namespace"] });
            Some(json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec }))
        };
        self.0.iter().filter_map(pod).collect()
    }

    /// Asserts that the binary accepts the arguments and variables of a component's containers.
    fn check_settings(&self, component: &str) {
        let pod = &self.spec("Deployment", component)["template"]["spec"];
        for container in items(&pod["containers"]).chain(items(&pod["initContainers"])) {
            let args: Vec<_> = items(&container["args"])
                .filter_map(Value::as_str)
                .collect();
            let variables: Vec<_> = items(&container["env"])
                .map(|entry| (entry["name"].as_str().unwrap(), entry["value"].as_str()))
                .collect();
            assert_eq!(accepts(&args, &variables), Ok(()));
        }
    }

    /// The entries of Secrets that a component's variables come from.
    fn secrets_of(&self, component: &str) -> Vec<&Value> {
        let pod = &self.spec("Deployment", component)["template"]["spec"];
        let variables = items(&pod["containers"][0]["env"]);
        let entries = variables.filter_map(|entry| entry.pointer("/valueFrom/secretKeyRef/key"));
        entries.collect()
    }
}

#[tokio::test]
#[ignore = "slow: starts Kubernetes' API server"]
async fn an_api_server_and_the_binary_accept_each_set_of_values() {
    let cluster = Kubernetes::start().await;
    let [defaults, minimal, full] = VALUES.map(|(name, values)| {
        let release = Release::install(&cluster, name, &[values]);
        cluster.create(&release.pods()).unwrap();
        release.check_settings("coordinator");
        release.check_settings("worker");
        release
    });

    full.check_settings("bridge-f01000");
    full.check_settings("bridge-f02000");
    assert!(
        full.find("PersistentVolumeClaim", "bridge-f01000")
            .is_some()
    );
    assert!(full.find("NetworkPolicy", "bridge-f02000").is_some());

    // KEDA reads a number that /v1/queue has, with the viewer's token, and keeps idle workers for
    // longer than they take to start.
    let scaler = defaults.spec("ScaledObject", "worker");
    let trigger = &scaler["triggers"][0]["metadata"];
    let queue: QueueView = serde_json::from_value(json!({ "circuits": [] })).unwrap();
    assert!(json!(queue)[trigger["valueLocation"].as_str().unwrap()].is_u64());
    let url = "http://tenfold-coordinator.defaults.svc:7710/v1/queue";
    assert_eq!(trigger["url"], url);
    assert_eq!(
        defaults.spec("Service", "coordinator")["ports"][0]["port"],
        7710
    );
    assert_eq!(scaler["minReplicaCount"], 0);
    let hold = &scaler["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]["scaleDown"];
    assert_eq!(hold["stabilizationWindowSeconds"], scaler["cooldownPeriod"]);
    let token = json!([{ "parameter": "token", "name": "tenfold", "key": "viewer-token" }]);
    assert_eq!(
        defaults.spec("TriggerAuthentication", "worker")["secretTargetRef"],
        token
    );
    assert_eq!(
        defaults.secrets_of("worker"),
        ["worker-amqp-url", "worker-token"]
    );

    // An upgrade must not undo the autoscaler's work, nor change the trial's passwords.
    let scale = [
        "scale",
        "deployment/tenfold-worker",
        "--replicas=7",
        "--namespace=defaults",
    ];
    cluster.kubectl(&scale).unwrap();
    let upgraded = Release::apply(&cluster, "upgrade", "defaults", &["--set=logs.level=debug"]);
    assert_eq!(upgraded.spec("Deployment", "worker")["replicas"], 7);
    let upgraded = Release::apply(&cluster, "upgrade", "minimal", &[VALUES[1].1]);
    let passwords = &minimal.find("Secret", "trial").unwrap()["data"];
    assert_eq!(
        &upgraded.find("Secret", "trial").unwrap()["data"],
        passwords
    );
    for key in ["coordinator", "worker"]
        .iter()
        .flat_map(|c| minimal.secrets_of(c))
    {
        assert!(passwords[key.as_str().unwrap()].is_string(), "{key}");
    }
    assert_eq!(minimal.pods().len(), 5);
    assert!(minimal.find("ScaledObject", "worker").is_none());

    let worker = &full.spec("Deployment", "worker")["template"]["spec"]["containers"][0];
    assert_eq!(worker["resources"]["limits"]["nvidia.com/gpu"], "2");
    let ingress = &full.find("Ingress", "coordinator").unwrap()["metadata"]["annotations"];
    assert_eq!(
        ingress["nginx.ingress.kubernetes.io/proxy-body-size"],
        "512m"
    );
    let rules = &full.spec("PrometheusRule", "alerts")["groups"][0]["rules"];
    assert!(rules[0]["alert"].is_string());
    let grafana = &full.find("ConfigMap", "grafana").unwrap()["data"]["tenfold.json"];
    serde_json::from_str::<Value>(grafana.as_str().unwrap()).unwrap();
    for component in ["coordinator", "worker", "worker-post"] {
        let selector = &full.spec("ServiceMonitor", component)["selector"]["matchLabels"];
        assert_eq!(selector, &full.spec("Service", component)["selector"]);
        assert_eq!(
            selector,
            &full.spec("NetworkPolicy", component)["podSelector"]["matchLabels"]
        );
    }

    a_pool_has_its_own_kinds_scaler_and_cache(&cluster, &full);
    the_route_outlasts_a_long_poll(&full);
    the_cache_is_shared_only_where_it_can_bind(&cluster, &defaults);
    pods_get_the_label_of_azures_workload_identity(&cluster, &full);

    // Show that the check above can fail: the namespaces refuse a pod that is not restricted.
    let on_the_host = "--set=worker.cache.volume.hostPath.path=/keys";
    let trial = "--set=trial.enabled=true,networkPolicy.enabled=true";
    let release = Release::install(&cluster, "host", &[on_the_host, trial]);
    let refusal = cluster.create(&release.pods()).unwrap_err();
    assert_eq!(
        refusal.matches("restricted volume types").count(),
        1,
        "{refusal}"
    );
    assert!(release.find("NetworkPolicy", "redis").is_some());
}

fn a_pool_has_its_own_kinds_scaler_and_cache(cluster: &Kubernetes, full: &Release) {
    let pod = |component| &full.spec("Deployment", component)["template"]["spec"];
    let kinds = |component| {
        let mut variables = items(&pod(component)["containers"][0]["env"]);
        let kinds = variables.find(|entry| entry["name"] == "TENFOLD_KIND");
        kinds.unwrap()["value"].as_str().unwrap()
    };
    assert_eq!(kinds("coordinator"), "porep,snap,window-post,winning-post");
    for (component, own, least, cache) in [
        ("worker", "porep,snap", 0, "cache"),
        ("worker-post", "window-post,winning-post", 2, "cache-post"),
    ] {
        full.check_settings(component);
        assert_eq!(kinds(component), own);
        let scaler = full.spec("ScaledObject", component);
        let url = scaler["triggers"][0]["metadata"]["url"].as_str().unwrap();
        assert!(
            url.ends_with(&format!("/v1/queue?proof_kind={own}")),
            "{url}"
        );
        assert_eq!(scaler["minReplicaCount"], least);
        let claim = &full.find("PersistentVolumeClaim", cache).unwrap()["metadata"]["name"];
        assert_eq!(
            &pod(component)["volumes"][0]["persistentVolumeClaim"]["claimName"],
            claim
        );
        assert!(full.find("PodDisruptionBudget", component).is_some());
    }
    let resources = &pod("worker-post")["containers"][0]["resources"];
    assert_eq!(
        resources["requests"],
        json!({ "cpu": "8", "memory": "72Gi" })
    );

    // Each kind's test key is made, and a pool's zero or false wins over the workers' value.
    let pool = "--set=worker.gpus=1,pools.a.worker.gpus=0,pools.a.worker.kinds={snap}";
    let trial = Release::install(cluster, "pooled", &[VALUES[1].1, pool]);
    for (component, keys) in [("coordinator", 2), ("worker", 1), ("worker-a", 1)] {
        trial.check_settings(component);
        let pod = &trial.spec("Deployment", component)["template"]["spec"];
        assert_eq!(items(&pod["initContainers"]).count(), keys);
        let gpus = &pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"];
        assert_eq!(gpus.is_string(), component == "worker");
    }
}

fn the_route_outlasts_a_long_poll(full: &Release) {
    let rule = &full.spec("HTTPRoute", "coordinator")["rules"][0];
    let port = &full.spec("Service", "coordinator")["ports"][0]["port"];
    let backend = json!([{ "name": "tenfold-coordinator", "port": port }]);
    assert_eq!(rule["backendRefs"], backend);
    let timeout = humantime::parse_duration(rule["timeouts"]["request"].as_str().unwrap());
    assert!(timeout.unwrap().as_secs() > 300);
}

fn the_cache_is_shared_only_where_it_can_bind(cluster: &Kubernetes, defaults: &Release) {
    let modes = |release: &Release| {
        let volume = &release.spec("Deployment", "worker")["template"]["spec"]["volumes"][0];
        let shared = release.find("PersistentVolumeClaim", "cache");
        match volume.pointer("/ephemeral/volumeClaimTemplate") {
            Some(claim) => json!({ "own": claim["spec"]["accessModes"] }),
            None => json!({ "shared": shared.unwrap()["spec"]["accessModes"] }),
        }
    };
    let (own, shared) = (
        json!({ "own": ["ReadWriteOnce"] }),
        json!({ "shared": ["ReadWriteMany"] }),
    );
    assert_eq!(modes(defaults), own);
    assert!(defaults.find("PersistentVolumeClaim", "cache").is_none());
    let named = ["--set=worker.cache.storageClassName=nfs"];
    assert_eq!(modes(&Release::install(cluster, "named", &named)), shared);

    // An upgrade to the defaults keeps a shared claim that holds keys, and drops one that never bound.
    let many = ["--set=worker.cache.accessMode=ReadWriteMany"];
    assert_eq!(modes(&Release::install(cluster, "older", &many)), shared);
    for (phase, expected) in [("Bound", shared), ("Pending", own)] {
        let status = json!({ "status": { "phase": phase } }).to_string();
        let patch = "patch pvc tenfold-cache --namespace=older --subresource=status --patch";
        let patch: Vec<_> = patch.split(' ').chain([status.as_str()]).collect();
        cluster.kubectl(&patch).unwrap();
        let upgraded = Release::apply(cluster, "upgrade", "older", &["--reset-values"]);
        assert_eq!(modes(&upgraded), expected);
    }
}

fn pods_get_the_label_of_azures_workload_identity(cluster: &Kubernetes, on_s3: &Release) {
    let label = |release: &Release, component, name: &str| {
        release.spec("Deployment", component)["template"]["metadata"]["labels"][name].clone()
    };
    let values = ["--set=store.url=az://proofs,store.ambientCredentials=true"];
    let (azure, name) = (
        Release::install(cluster, "azure", &values),
        "azure.workload.identity/use",
    );
    assert_eq!(label(&azure, "coordinator", name), "true");
    assert!(label(&azure, "worker", name).is_null());
    assert!(label(on_s3, "coordinator", name).is_null());
    assert_eq!(label(on_s3, "worker", "team"), "sealing");
}
