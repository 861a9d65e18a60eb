//! What a template is given beside the request, and what is kept from it.

use serde_json::json;
use verdict_engine::PolicySet;
use verdict_model::{Access, Answer, Listing, Looked, Lookup, Need, Part, Question, Reply, Topic};

use super::{config, create, judge, object, pod, rego, set_of, with};
use crate::driver;

fn showing(term: &str, more: &str) -> PolicySet {
    set_of(&rego(&format!(r#"violation[{{"msg": sprintf("%v", [{term}])}}] {{ true }}"#)), "", more)
}

#[test]
fn the_inventory_holds_the_synced_kinds_that_are_read() {
    let synced = config(
        "sync: {syncOnly: [{version: v1, kind: Service}, {version: v1, kind: Namespace}, {version: v1, kind: Pod}]}, \
         match: [{processes: [sync], excludedNamespaces: ['kube-*']}]",
    );
    let look_up = |need: &Need| {
        let Need::Collection(name) = need else { panic!("{need} was asked for") };
        let mut listing = Listing::default();
        for namespace in ["kube-system", "shop"] {
            let (namespace, own) = if name.kind == "Namespace" { ("", namespace) } else { (namespace, "a") };
            let object = with(object("v1", &name.kind, own), &["metadata", "namespace"], namespace.into());
            listing.insert(namespace, own, object.to_string().into());
        }
        Answer::Chunked(listing.snapshot())
    };
    for (term, shown, kinds) in [
        ("[space | data.inventory.namespace[space].v1.Service.a]", r#"["shop"]"#, &["Service"][..]),
        ("[name | data.inventory.cluster.v1.Namespace[name]]", r#"["shop"]"#, &["Namespace"]),
        (
            "[kind | data.inventory.namespace.shop[_][kind]]",
            r#"["Pod", "Service"]"#,
            &["Namespace", "Pod", "Service"],
        ),
        ("[name | data.inventory.namespace.shop.v1.Secret[name]]", "[]", &[]),
    ] {
        let set = showing(term, &synced);
        let (verdict, rounds) =
            driver::decide(&set, Question::new(Topic::default(), create("pods", &pod())), &look_up);
        assert_eq!(verdict.message(), format!("[one] {shown}"));
        assert_eq!(rounds.first().map_or(0, Vec::len), kinds.len(), "{term}");
        let lookups = kinds.iter().map(|kind| Lookup::new(Access::Collect, Looked::kind("v1", kind)));
        assert_eq!(set.policies()[0].lookups(), Vec::from_iter(lookups));
    }
}

#[test]
fn an_inventory_that_cannot_be_had_is_not_an_empty_one() {
    let rules = rego(r#"violation[{"msg": "taken"}] { data.inventory.namespace[_].v1.Service[_] }"#);
    let set = set_of(&rules, "", &config("sync: {syncOnly: [{version: v1, kind: Service}]}"));
    let question = Question::new(Topic::default(), create("pods", &pod()));
    assert_eq!(driver::decide(&set, question, &|_| Answer::Failed("timed out".into())).0.code(), 500);
}

#[test]
fn a_withheld_part_is_asked_for_only_by_a_template_that_reads_it() {
    let secret = with(object("v1", "Secret", "db"), &["data"], json!({ "key": "dmFsdWU=" }));
    for (term, part) in [
        ("input.review.object.metadata.name", None),
        ("object.keys(input.review.object.data)", None),
        ("input.review.object.data.key", Some(Part::SecretValues)),
        ("input.review.object.metadata.managedFields", Some(Part::ManagedFields)),
    ] {
        let set = showing(term, "");
        let mut question = Question::new(Topic::default(), create("secrets", &secret));
        let verdict = judge(&set, question.request.clone());
        assert_eq!(verdict.decision.quotes_secret(), part == Some(Part::SecretValues), "{term}");
        assert_eq!(verdict.message().contains("dmFsdWU="), verdict.decision.quotes_secret(), "{term}");

        question.request.omitted = vec![Part::ManagedFields, Part::SecretValues];
        let needs = match driver::ask(&set, "default", &question).unwrap() {
            Reply::Needs(needs) => needs,
            Reply::Done(_) => Vec::new(),
        };
        assert_eq!(needs, Vec::from_iter(part.map(Need::Part)), "{term}");
    }
}

#[test]
fn rego_that_names_the_namespace_object_is_given_it() {
    let set = showing("input.review.namespaceObject.metadata.labels.env", "");
    assert_eq!(judge(&set, create("pods", &pod())).message(), "[one] prod");
}

#[test]
fn secrets_are_listed_only_for_an_evaluation_that_goes_there() {
    let synced = config("sync: {syncOnly: [{version: v1, kind: Service}, {version: v1, kind: Secret}]}");
    let set = showing("count(data.inventory.namespace.shop.v1[input.review.object.spec.kind])", &synced);
    let required = set.policies()[0].lookups().into_iter().filter(Lookup::is_required);
    assert_eq!(Vec::from_iter(required), [Lookup::new(Access::Collect, Looked::kind("v1", "Service"))]);
    let look_up = |need: &Need| {
        let Need::Collection(name) = need else { panic!("{need} was asked for") };
        let mut listing = Listing::default();
        listing.insert("shop", "a", object("v1", &name.kind, "a").to_string().into());
        Answer::Chunked(listing.snapshot())
    };
    for kind in ["Service", "Secret"] {
        let request = create("pods", &with(pod(), &["spec", "kind"], kind.into()));
        let (verdict, rounds) = driver::decide(&set, Question::new(Topic::default(), request), &look_up);
        assert_eq!(verdict.message(), "[one] 1");
        assert_eq!(rounds.concat().iter().any(Need::is_for_secrets), kind == "Secret");
    }
}

#[test]
fn a_kind_that_is_synced_only_in_a_retired_version_is_warned_of() {
    let rules = rego(r#"violation[{"msg": "taken"}] { data.inventory.namespace[_][_].Ingress[_] }"#);
    for (group, version, warnings) in [
        ("extensions", "v1beta1", 1),
        ("networking.k8s.io", "v1beta1", 1),
        ("networking.k8s.io", "v1", 0),
        ("example.com", "v1", 0),
    ] {
        let synced =
            config(&format!("sync: {{syncOnly: [{{group: {group}, version: {version}, kind: Ingress}}]}}"));
        let set = [synced, super::template("", &rules), super::constraint("")].concat();
        assert_eq!(crate::support::try_load(&set).unwrap().warnings.len(), warnings, "{group}/{version}");
    }
}
