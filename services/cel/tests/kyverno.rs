//! Kyverno's environment: its libraries, its lookups, and what it refuses.

#![cfg(test)]

mod cluster;

use verdict_cel::{Environment, Expect, Lookup, LookupVerb, Scope};

use cluster::Cluster;

fn expect(wanted: &str, expressions: &[&str]) {
    let cases: Vec<_> = expressions.iter().map(|text| (*text, wanted)).collect();
    Cluster::with_ingresses(0).check(Environment::KYVERNO, Expect::Bool, &cases);
}

#[test]
fn the_pure_libraries_give_kyvernos_values() {
    expect(
        "true",
        &[
            "cel.bind(a, object.spec, cel.bind(b, a.containers, b.all(c, c.name == a.containers[0].name)))",
            "cel.bind(a, object.absent, true) && cel.bind(a, object.?absent, !a.hasValue())",
            "math.least(3, 1.5, 2u) == 1.5 && math.greatest([1, 4]) == 4 && math.least(2) == 2",
            "math.round(2.345, 1) == 2.3 && math.ceil(1.2) == 2.0 && math.abs(-2) == 2 && math.sign(-0.5) == -1.0",
            "math.bitShiftRight(-1, 63) == 1 && math.bitShiftLeft(1, 64) == 0 && math.bitXor(5u, 1u) == 4u",
            "base64.encode(b'hi') == 'aGk=' && base64.decode('aGk') == b'hi'",
            "md5('a') == '0cc175b9c0f1b6a831c399e269772661' && hash.sha1('a').startsWith('86f7e437faa5')",
            "sha256('a').startsWith('ca978112ca1bbdca')",
            r#"json.unmarshal('{"a": [1]}').a[0] + 0.5 == 1.5 && yaml.parse('a: {b: c}').a.b == 'c'"#,
            r#"json.unmarshal('{"a": 1, "a": 2}').a == 2.0 && yaml.parse('a: b\na: c\n---\n[').a == 'c'"#,
            r#"json.marshal({'b': ['<'], 'a': 1}) == r'{"a":1,"b":["\u003c"]}'"#,
            "gzip.decompress(gzip.compress('héllo')) == 'héllo'",
            r"regex.replace('ab ab ab', '(a)(x)?(?:b)', r'\1\2\\', 2) == r'a\ a\ ab'",
            "regex.extract('k=v', '=(.)').value() == 'v' && regex.extractAll('a1b2', '[0-9]') == ['1', '2']",
            "time.toCron(time.truncate(time.now(), duration('1h'))) == '0 10 5 3 2'",
            "parseServiceAccount('system:serviceaccount:a:b').Name == 'b' && parseServiceAccount('x').Namespace == ''",
            "listObjToMap([{'k': 'a'}], [{'v': 1}], 'k', 'v') == {'a': 1}",
            "object.spec.containers.all(c, c.image in exceptions.allowedImages) && exceptions.allowedValues == []",
            "request.object.metadata.name == 'p' && has(request.object) && request.?object.spec.hasValue()",
            "'a'.orValue(1) == 'a'",
            "object.?absent.orValue(true)",
        ],
    );
    expect("error: no such key", &["cel.bind(a, object.absent, a == 1)"]);
}

#[test]
fn an_image_has_docker_hubs_defaults() {
    let pinned = format!("image('ghcr.io/a/b:1@sha256:{}')", "0".repeat(64));
    expect(
        "true",
        &[
            "image('nginx').registry() == 'index.docker.io' && image('nginx').repository() == 'library/nginx'",
            "image('nginx').tag() == 'latest' && image('docker.io/library/nginx:latest') == image('nginx')",
            "image('host:5000/a/b:v1').registry() == 'host:5000' && image('host:5000/ab').identifier() == 'latest'",
            &format!("{pinned}.containsDigest() && {pinned}.tag() == '' && {pinned}.repository() == 'a/b'"),
            "isImage('a') && !isImage('Nginx') && !isImage('') && !isImage('ab@sha256:0') && !isImage('evil.io#.corp.io/ab')",
            "['nginx'].all(image, image(image).tag() == 'latest' && image.startsWith('n'))",
        ],
    );
}

#[test]
fn a_certificate_is_decoded_to_gos_fields() {
    let holds = |test| format!("cel.bind(c, x509.decode('''{}'''), {test})", include_str!("certificate.pem"));
    expect(
        "true",
        &[
            &holds("c.Issuer.CommonName == 'shop.example' && c.Issuer.Organization == ['Shop']"),
            &holds(
                "c.DNSNames == ['shop.example'] && c.IPAddresses == ['10.0.0.1'] && c.EmailAddresses == null",
            ),
            &holds(
                "c.IsCA && c.SerialNumber == 7 && c.PublicKey.E == 65537 && c.KeyUsage == 33 && c.ExtKeyUsage == [1]",
            ),
            &holds(
                "c.OCSPServer == ['http://ocsp.example'] && c.CRLDistributionPoints == ['http://crl.example']",
            ),
            &holds(
                "c.PermittedDNSDomains == ['example'] && c.ExcludedIPRanges == [{'IP': '10.0.0.0', 'Mask': '/wAAAA=='}]",
            ),
            &holds(
                "c.PolicyIdentifiers == [[1, 2, 3]] && c.Extensions.exists(e, e.Id == [2, 5, 29, 19] && e.Critical)",
            ),
            &holds("timestamp(c.NotAfter) - timestamp(c.NotBefore) == duration('720h')"),
        ],
    );
    expect("error: failed to decode PEM", &["x509.decode('x').IsCA"]);
}

#[test]
fn what_needs_the_network_or_has_effects_is_refused_by_name() {
    for name in
        ["http.Get", "image.GetMetadata", "globalContext.Get", "resource.Post", "generator.Apply", "random"]
    {
        expect(&format!("refused: {name} is not supported: "), &[&format!("{name}('a').x == 1")]);
    }
}

#[test]
fn kubernetes_has_none_of_it() {
    let texts =
        ["isImage('a')", "exceptions.allowedImages == []", "cel.bind(a, true, a)", "time.now() != null"];
    let cases = texts.map(|text| (text, "refused: undeclared reference"));
    Cluster::with_ingresses(0).check(Environment::KUBERNETES, Expect::Bool, &cases);
}

#[test]
fn a_lookup_gives_an_object_null_an_error_or_an_interrupt() {
    expect(
        "true",
        &[
            "resource.Get('v1', 'secrets', 'shop', 's').metadata.name == 's'",
            "resource.get(resource.ToGVR('v1', 'Secret'), 'shop', 'other') == null",
            "resource.List(resource.ToGVR('v1', 'Secret'), '', {}).items.size() == 1",
        ],
    );
    expect("error: failed to get resource: forbidden", &["resource.Get('v1', 'pods', '', 'a') == null"]);
    expect("Host", &["resource.Get('v1', 'nodes', '', 'a') == null || true"]);
}

#[test]
fn a_fetched_secret_stays_veiled_in_every_library() {
    let texts = [
        "sha256($.data.key)",
        "base64.decode($.data.key)",
        "json.marshal($.data)",
        "yaml.parse($.data.key)",
        "gzip.compress($.data.key)",
        "image($.data.key)",
        "regex.replace('a', 'a', $.data.key)",
        "resource.Get('v1', 'pods', '', $.data.key)",
        "resource.List('v1', 'secrets', '', {'a': $.data.key})",
    ];
    for secret in
        ["resource.Get('v1', 'secrets', 'shop', 's')", "resource.List('v1', 'secrets', '').items[0]"]
    {
        let texts = texts.map(|text| format!("[{}].size() == 1 || true", text.replace('$', secret)));
        expect("SecretValues", &texts.each_ref().map(String::as_str));
    }
}

#[test]
fn a_namespaced_policy_asks_only_for_its_own_namespace() {
    let cluster = Cluster::with_ingresses(0);
    let found = "resource.Get('v1', 'secrets', 's') != null";
    cluster.check(Environment::KYVERNO.in_namespace("shop"), Expect::Bool, &[(found, "true")]);
    cluster.check(
        Environment::KYVERNO.in_namespace("other"),
        Expect::Bool,
        &[
            (found, "false"),
            ("resource.Get('v1', 'secrets', 'shop', 's') != null", "refused: resource.Get takes"),
            ("resource.List('v1', 'secrets', dyn('shop')) != null", "error"),
            ("resource.List(dyn(resource.ToGVR('v1', 'Secret')), 'shop') != null", "error"),
            ("resource.List(dyn({'apiVersion': 'v1', 'resource': 'pods'}), 'shop') != null", "error"),
            ("resource.Get(dyn('v1'), dyn('secrets')) != null", "error"),
        ],
    );
}

#[test]
fn ten_thousand_objects_can_be_searched() {
    Cluster::with_ingresses(10_000).check(
        Environment::KYVERNO,
        Expect::Bool,
        &[
            (
                "['a', 'b', 'c'].all(host, !resource.List('networking.k8s.io/v1', 'ingresses', '').items
                    .exists(other, other.spec.rules.exists(rule, rule.host == host)))",
                "true",
            ),
            (
                "resource.List('networking.k8s.io/v1', 'ingresses', '', {'shard': '3'}).items.size() == 1000",
                "true",
            ),
        ],
    );
}

#[test]
fn a_program_lists_its_lookups() {
    let variables = [Environment::KYVERNO.compile_variable("kind", "'pods'", Scope::default()).unwrap()];
    let scope = Scope { variables: Some(&variables), ..Scope::default() };
    let compile = |text| Environment::KYVERNO.compile(text, scope, Expect::Any).unwrap();
    let program =
        compile("[resource.List('v1', variables.kind, 'a'), resource.Get('v1', 'secrets', object.x, 'b')]");
    let lookup = |[resource, namespace, name]: [&str; 3], verb| Lookup {
        api_version: "v1".into(),
        resource: resource.into(),
        namespace: (!namespace.is_empty()).then(|| namespace.into()),
        is_in_request_namespace: false,
        name: name.into(),
        verb,
    };
    assert_eq!(
        program.lookups().constant,
        [lookup(["pods", "a", ""], LookupVerb::List), lookup(["secrets", "", "b"], LookupVerb::Get)]
    );
    assert!(program.reads().resources && !program.lookups().computed);
    assert!(compile("resource.List('v1', object.x, '')").lookups().computed);
    assert!(!compile("object.x").reads().resources);
    for (text, is_the_requests) in [
        ("resource.List('v1', 'pods', request.namespace)", true),
        ("resource.List('v1', 'pods', object.metadata.?namespace.orValue(''))", true),
        ("resource.List('v1', 'pods', object.spec.namespace)", false),
        ("resource.List('v1', 'pods', object.metadata.namespace + '-data')", false),
    ] {
        assert_eq!(compile(text).lookups().constant[0].is_in_request_namespace, is_the_requests, "{text}");
    }
}

#[test]
fn the_libraries_are_metered() {
    let grown = |start: &str, step: &str| {
        format!("[{start}]{}.size() == 0 || true", format!(".map(a, {step})").repeat(40))
    };
    expect(
        "error: operation cancelled",
        &[
            &grown("'ab'", "base64.encode(bytes(a + a))"),
            &grown("'ab'", "json.marshal([a, a])"),
            &grown("'ab'", r"regex.replace(a, '(.+)', r'\1\1\1')"),
            &format!("json.marshal([1]{}) == '' || true", ".map(a, [a, a])".repeat(40)),
            "lists.range(50000).all(n, sha256('a') != '')",
        ],
    );
}
