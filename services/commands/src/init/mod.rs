//! `verdict init`: a starter policy for a resource, with cases that pass.

mod controllers;
mod fields;
mod starter;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use verdict_engine::load::{Manifest, json_schemas};
use verdict_gotypes::{Environment, Source};
use verdict_model::nearest;
use verdict_schema::{Catalog, ResourceType};
use verdict_value::text::printable;
use verdict_value::yaml;

use crate::terminal::{self, Out};
use crate::{manifests, types};
use starter::Starter;

/// The dot keeps it out of the policy set.
const SCHEMA_FOLDER: &str = ".schemas";

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of CRDs, - for standard input, or resources such as deployments.apps
    #[arg(value_name = "CRD|RESOURCE", required = true)]
    sources: Vec<String>,
    /// A folder of the operator's Go source, from which each CRD also gets its GoTypes; may be repeated
    #[arg(long, value_name = "DIR")]
    go: Vec<PathBuf>,
    /// The folder to write to. No policy, CRD or case that is there is overwritten
    #[arg(long, value_name = "DIR", default_value = "policies")]
    out: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let files = files_for(&args)?;
    if let Some((name, _)) = files.iter().find(|(name, _)| args.out.join(name).exists()) {
        bail!("{} exists already: remove it, or give another --out", args.out.join(name).display());
    }
    let write = |name: &str, text: &str| {
        let path = args.out.join(name);
        let written =
            fs::create_dir_all(path.parent().unwrap_or(&args.out)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display())).map(|()| path)
    };
    for (kind, schema) in json_schemas() {
        write(&format!("{SCHEMA_FOLDER}/{kind}.json"), &format!("{schema:#}\n"))?;
    }
    let mut out = Out::new();
    for (name, text) in &files {
        out.line(format_args!("wrote {}", printable(&write(name, text)?.display().to_string())));
    }
    out.line(format_args!("next: verdict test {}", printable(&args.out.display().to_string())));
    out.finish()
}

/// Each file's name and text.
type Files = Vec<(String, String)>;

fn files_for(args: &Args) -> anyhow::Result<Files> {
    let is_path = |source: &&String| {
        let has_extension = [".yaml", ".yml", ".json"].iter().any(|end| source.ends_with(end));
        let is_folder = Path::new(source).is_dir() && for_resource(source).is_err();
        Path::new(source).is_file() || is_folder || source.contains('/') || has_extension || *source == "-"
    };
    let (paths, resources): (Vec<_>, Vec<_>) = args.sources.iter().partition(is_path);
    let documents = manifests::read(&Vec::from_iter(paths.iter().map(PathBuf::from)))?;
    let crds = definitions(&documents)?;
    if let (Some(path), true) = (paths.first(), crds.is_empty()) {
        bail!("{path} holds no CustomResourceDefinition");
    }
    ensure!(args.go.is_empty() || !crds.is_empty(), "--go needs the file of a CRD");
    let mut go =
        (!args.go.is_empty()).then(|| Source::open(&args.go, Environment::of_process())).transpose()?;

    let starters = starters(&resources, &crds)?;
    let mut plurals = HashMap::<String, usize>::new();
    starters.iter().for_each(|(starter, _)| *plurals.entry(starter.name.clone()).or_default() += 1);

    let (mut files, mut names) = (Vec::new(), HashSet::new());
    for (starter, crd) in starters {
        let shares_plural = plurals[&starter.name] > 1;
        let starter = starter.named(shares_plural)?;
        let name = &starter.name;
        ensure!(names.insert(name.clone()), "{name} is given twice");
        starter.doubt.iter().for_each(|doubt| terminal::aside(format_args!("{name} only warns, as {doubt}")));
        files.extend(starter.files());
        let Some(crd) = crd else { continue };
        if !is_within(crd, &args.out) {
            let text = if documents.len() == 1 { crd.source().text.clone() } else { yaml::write(crd.root()) };
            files.push((format!("{name}.crd.yaml"), text));
        }
        if let Some(source) = &mut go {
            files.push((format!("{name}.types.yaml"), types::describe(source, crd)?));
        }
    }
    Ok(files)
}

/// The CRDs by plural and group. A bundle may repeat one, but only word for word.
fn definitions(documents: &[Manifest]) -> anyhow::Result<Vec<&Manifest>> {
    let mut crds = BTreeMap::new();
    for crd in documents.iter().filter(|document| document.kind() == "CustomResourceDefinition") {
        let [plural, group] =
            [["spec", "names", "plural"].as_slice(), &["spec", "group"]].map(|path| crd.root().str_at(path));
        let first = *crds.entry((plural, group)).or_insert(crd);
        let [own, other] = [crd, first].map(|crd| crd.root().get("spec").map(|spec| spec.raw()));
        if own != other {
            let message = format!("{plural}.{group} has another definition in {}", first.source().name);
            return Err(crd.problem(&["spec"], message).hint("give only one of them").into());
        }
    }
    Ok(crds.into_values().collect())
}

/// One for each resource that has something to guard, with its CRD.
fn starters<'a>(
    resources: &[&String],
    crds: &[&'a Manifest],
) -> anyhow::Result<Vec<(Starter, Option<&'a Manifest>)>> {
    let built_in = resources.iter().map(|name| (name.as_str(), for_resource(name), None));
    let custom = crds.iter().map(|&crd| (crd.name(), for_definition(crd), Some(crd)));
    let mut starters = Vec::new();
    for (name, starter, crd) in built_in.chain(custom) {
        match starter? {
            Some(starter) => starters.push((starter, crd)),
            None => terminal::aside(format_args!("{} has no field to guard", printable(name))),
        }
    }
    ensure!(!starters.is_empty(), "there is no policy to write");
    Ok(starters)
}

fn for_definition(crd: &Manifest) -> anyhow::Result<Option<Starter>> {
    let catalog =
        Catalog::new(crd.root().to_document()).map_err(|error| crd.problem(&["spec"], error.to_string()))?;
    let served = crd.root().items_at(&["spec", "versions"]).filter_map(|version| {
        Some((catalog.types().iter().find(|known| known.version == version.str_at(&["name"]))?, version))
    });
    let (known, version) = served
        .min_by_key(|(_, version)| !version.is_true_at(&["storage"]))
        .ok_or_else(|| crd.problem(&["spec", "versions"], "the CRD serves no version"))?;
    let spec = version.at(&["schema", "openAPIV3Schema", "properties", "spec"]);
    Ok(Starter::of(known, catalog.types().len() > 1, spec))
}

/// A second copy of a CRD would refuse the set.
fn is_within(crd: &Manifest, folder: &Path) -> bool {
    let [file, folder] = [Path::new(&crd.source().name), folder].map(fs::canonicalize);
    file.is_ok_and(|file| folder.is_ok_and(|folder| file.starts_with(folder)))
}

fn for_resource(given: &str) -> anyhow::Result<Option<Starter>> {
    let lowercase = given.to_lowercase();
    let (name, group) =
        lowercase.split_once('.').map_or((lowercase.as_str(), None), |(name, group)| (name, Some(group)));
    let built_in = Catalog::built_in().types();
    let is_named = |known: &&ResourceType| {
        let is_it = known.plural == name
            || known.kind.eq_ignore_ascii_case(name)
            || known.short_names.iter().any(|short| short == name);
        is_it && group.is_none_or(|group| group == known.group)
    };
    // The core group first, as in kubectl, and then the newest version.
    let known = built_in.iter().filter(is_named).max_by_key(|known| (known.group.is_empty(), &known.version));
    let near =
        nearest(given, built_in.iter().flat_map(|known| [known.qualified_name(), known.plural.clone()]));
    match (known, group, near) {
        (Some(known), ..) => {
            let has_versions = Catalog::built_in().versions(&known.group, &known.plural).count() > 1;
            Ok(Starter::of(known, has_versions, None))
        }
        (None, _, Some(near)) => bail!("{given} is no file and no built-in resource; did you mean {near}?"),
        (None, Some(group), None) if group.contains('.') => Ok(Some(Starter::undescribed(name, group))),
        _ => bail!(
            "{given} is no file and no built-in resource: give a CRD's file, or a name such as widgets.example.com"
        ),
    }
}
