//! The inputs that each target starts from.

use serde_json::{Value, json};

pub const POLICIES: &str = include_str!("policies.yaml");
const CRD: &str = include_str!("widget-crd.yaml");

fn bytes(texts: impl IntoIterator<Item = impl ToString>) -> Vec<Vec<u8>> {
    texts.into_iter().map(|text| text.to_string().into_bytes()).collect()
}

pub fn reviews() -> Vec<Vec<u8>> {
    let container = json!({
        "name": "app", "image": "a:1", "env": [{ "name": "A", "value": "\u{e9}\n" }], "ports": [{ "containerPort": 8080 }],
        "resources": { "limits": { "memory": "1Gi" } }, "volumeMounts": [{ "name": "state", "mountPath": "/var/lib/web" }],
    });
    let spec = json!({ "nodeName": "worker", "containers": [container], "volumes": [{ "name": "state", "projected": { "sources": [] } }] });
    let metadata = json!({ "name": "worker", "labels": { "example.com/a": "b" }, "managedFields": [{}], "ownerReferences": [{ "kind": "Node" }] });
    let pod = json!({ "kind": "Pod", "metadata": metadata, "spec": spec, "status": { "ratio": 0.5, "ready": true, "none": null } });
    let quota = json!({ "spec": { "overall": { "cpu": "1e3", "a.b/c": 1 }, "staticAssignments": [{ "clusterName": "a", "hard": { "cpu": "2" } }] } });
    let node = json!({ "username": "system:node:worker", "groups": ["system:nodes"] });
    let agent = json!({ "username": "system:serviceaccount:agents:agent", "extra": { "authentication.kubernetes.io/node-name": ["worker"] } });
    let request = |operation, [group, resource, subresource]: [&str; 3], object: &Value, user: &Value| {
        let old: Value =
            serde_json::from_str(&object.to_string().replace("1Gi", "1024Mi").replace("\"b\"", "\"c\""))
                .unwrap();
        json!({
            "operation": operation, "resource": { "group": group, "version": "v1", "resource": resource }, "subResource": subresource,
            "name": "worker", "namespace": "shop", "userInfo": user, "oldObject": old, "object": object,
        })
    };
    bytes([
        request("CREATE", ["", "pods", ""], &pod, &node),
        request("UPDATE", ["", "pods", "status"], &pod, &node),
        request("UPDATE", ["", "nodes", ""], &pod, &agent),
        request("UPDATE", ["", "nodes", ""], &pod, &node),
        request("UPDATE", ["apps", "deployments", ""], &json!({ "spec": { "template": pod } }), &agent),
        request("UPDATE", ["policy.karmada.io", "federatedresourcequotas", ""], &quota, &agent),
    ])
}

pub fn paths() -> Vec<Vec<u8>> {
    bytes(["spec.containers[*].image", r"a[k=v,l=\]][x.io/*][0]"])
}

pub fn quantities() -> Vec<Vec<u8>> {
    bytes(["1.5Gi -500m", "1e100 .1n", "9223372036854775807Ei 1E-3", "1h30m0.5s"])
}

pub fn schemas() -> Vec<Vec<u8>> {
    let definition = verdict_value::yaml::parse(CRD).unwrap().remove(0);
    let old = json!({ "spec": { "size": "1Ki", "interval": "1h", "since": "2030-01-01T00:00:00.5Z", "spans": [{ "size": 1 }, {}], "listeners": [{ "number": 1 }] } });
    let new = json!({ "spec": { "size": 1024, "interval": "60m", "since": "2030-01-01T01:00:00+01:00", "spans": [{}, { "size": "1" }], "retry": {} } });
    let table = json!({ "resources": [{ "schema": "a" }], "schemas": { "a": { "type": "object", "properties": { "spec": { "allOf": [{ "$ref": "a" }] } } } } });
    bytes([definition.json.root().raw(), &table.to_string()].map(|schema| format!("[{schema},{old},{new}]")))
}

pub fn policies() -> Vec<Vec<u8>> {
    let common = "apiVersion: verdict.dev/v1\nkind: UpdatePolicy\nmetadata: {name: a}\nspec:\n  resources: [nodes]\n  guard: [metadata.labels]\n  \
        objectSelector: &s {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}\n  clusterSelector: {<<: *s}\n  \
        exemptions:\n    - {reason: r, users: [u], expires: 2030-01-01}\n  message: |\n    text\n";
    let kyverno = "apiVersion: policies.kyverno.io/v1\nkind: ValidatingPolicy\nmetadata: {name: a}\nspec:\n  \
        matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [pods]}]}\n  \
        validations: [{expression: object.spec.hostname in exceptions.allowedValues}]\n---\n\
        apiVersion: policies.kyverno.io/v1\nkind: PolicyException\nmetadata: {name: a}\n\
        spec: {policyRefs: [{kind: ValidatingPolicy, name: a}], allowedValues: [b]}\n";
    bytes(POLICIES.split("---\n").chain([POLICIES, common, kyverno]))
}

/// Sets of which only a part is for the cluster.
pub fn fleets() -> Vec<Vec<u8>> {
    let fleet = "---\n{apiVersion: verdict.dev/v1, kind: Cluster, metadata: {name: default, labels: {tier: a}}}\n\
        ---\n{apiVersion: verdict.dev/v1, kind: Cluster, metadata: {name: other, labels: {tier: b}}}\n\
        ---\n{apiVersion: verdict.dev/v1, kind: Override, metadata: {name: a}, \
        spec: {policies: ['*'], action: Warn, clusterSelector: {matchLabels: {tier: b}}}}\n";
    policies().into_iter().map(|set| [&set, fleet.as_bytes()].concat()).collect()
}

pub fn expressions() -> Vec<Vec<u8>> {
    bytes([
        "object.spec.containers.all(c, c.?env.orValue([]).exists(i, e, e.name.lowerAscii().startsWith('a')))",
        "[1, 2].map(x, x * -3 / 2 % 5).filter(x, x < 0u).sum() + size(b'\\x00') > 1.5e3 ? 'a' : 'b'",
        "'%s %.2f %d %x %e'.format([object.status, 1.0, 2, 'a', 3.0]).split(' ', 2).join('-').replace('a', 'bb').substring(1, 3).indexOf('b')",
        "object.kind.findAll('(?i)[[:alpha:]]{1,3}\\\\d*|\\\\Q.\\\\E', 2)[0].matches(object.kind)",
        "quantity('1.5Gi').add(2).sub(quantity('1m')).asApproximateFloat() + double(semver('1.2.3-a.1', true).compareTo(semver('1.0.0')))",
        "cidr('10.0.0.0/8').containsIP(ip('::ffff:1')) || url('https://a:1/b?c=d').getQuery()['c'].isSorted()",
        "(timestamp('2030-01-01T00:00:00+01:00') + duration('1h')).getDayOfYear('Europe/Paris') in {1: request.userInfo, ?2: optional.none()}",
        "format.dns1123Label().validate(string(int('7'))).hasValue() && sets.intersects([1], [2]) && authorizer.group('').resource('a').check('get').allowed()",
        "object.metadata.labels.transformMap(k, v, strings.quote(k).charAt(0)) == oldObject.metadata.labels && has(object.status.none)",
    ])
}

pub fn rules() -> Vec<Vec<u8>> {
    bytes([
        r#"violation[{"msg": m, "details": {}}] { c := input.review.object.spec.containers[i]; not f(c.image); m := sprintf("%v %5.2f %q", [c, i / 3, c.name]) }
f(x) { startswith(x, "b") } { regex.match(`^[a-z]+:\d{2}$`, x) }"#,
        r#"violation contains {"msg": k} if { some k, v in input.review.object.metadata.labels; every p in split(k, "/") { glob.match("{a,ex*}", ["."], p) } }"#,
        r#"default n = 0
n = units.parse_bytes(input.review.object.spec.containers[_].resources.limits.memory) { true } else = 1
violation[{"msg": json.marshal([n * 1.5e3, {1, 2} - {2} | {3}, {k: v | walk(input.review.userInfo, [k, v])}])}] { true }"#,
        r#"t[k] = v { v := object.get(input.review, ["object", "status"], {})[k] }
violation[{"msg": concat(",", sort(object.keys(t)))}] { [_, x] := numbers.range(1, 2); t with input.review.object as {"status": [x]} }"#,
        r#"violation[{"msg": base64.encode(x)}] { x := format_int(time.parse_duration_ns("1h") + semver.compare("1.0.0", "1.2.3-a"), 16); net.cidr_contains("10.0.0.0/8", "10.1.1.1"); yaml.unmarshal("a: [1]") }"#,
    ])
}

pub fn locations() -> Vec<Vec<u8>> {
    bytes([
        "spec.containers[name: *].image",
        "spec.containers[name: app]",
        r#"spec . 'a\'b'["c d": 8080].e-f"#,
    ])
}

pub fn kyverno_expressions() -> Vec<Vec<u8>> {
    let certificate =
        format!("x509.decode('''{}''').IsCA", include_str!("../../services/cel/tests/certificate.pem"));
    bytes([
        "yaml.parse('{a: &x [b, 1.5], c: *x}')",
        "json.unmarshal(json.marshal(object.metadata))",
        "gzip.decompress(gzip.compress(sha256('a') + base64.encode(b'b')))",
        "regex.replace('ab ab', '(a)(x)?b', r'\\1\\2', 1) + regex.extractAll('a1b2', '[0-9]')[0]",
        "cel.bind(i, image('host:5000/a/b:v1'), i.registry() + i.repository() + i.identifier())",
        "Object.spec{items: [Object.spec.items{n: math.greatest(1, 2)}], order: [2, 1].sort()}",
        certificate.as_str(),
    ])
}

pub fn signing_requests() -> Vec<Vec<u8>> {
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, "system:node:worker");
    let request = params.serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap();
    vec![request.der().to_vec(), format!("text\n{}", request.pem().unwrap()).into_bytes()]
}
