//! Turns a layout into a list of mounts, and readies the folders in which the sandbox keeps what commands write outside
//! the project.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::digest;
use crate::project::Layer;
use crate::sandbox::layout::Layout;
use crate::sandbox::storage;
use crate::sys::RealPath;

pub enum Mount {
    Bind {
        source: PathBuf,
        is_writable: bool,
    },
    /// A folder of the sandbox's own stands in for the user's.
    Own(PathBuf),
    /// The user's folder shows through a layer that takes all changes.
    Layered {
        lower: PathBuf,
        upper: PathBuf,
        work: PathBuf,
    },
    /// An empty folder, which becomes read-only once all that belongs inside it is there.
    Blank,
    Hide,
}

impl Mount {
    /// The real folder that takes what commands write here, unless that is a part of the project.
    fn backing(&self) -> Option<&Path> {
        match self {
            Mount::Own(folder) | Mount::Layered { upper: folder, .. } => Some(folder),
            _ => None,
        }
    }
}

/// A folder comes before what it holds.
pub fn prepare(layout: &Layout, storage: &Path) -> Result<Vec<(PathBuf, Mount)>> {
    let mut plan = vec![("/tmp".into(), Mount::Own(layout.scratch.clone()))];
    let has_own_home = layout.home != Path::new("/tmp") && layout.home.parent().is_some();
    if has_own_home {
        plan.push((layout.home.clone(), Mount::Own(storage::home_in(storage))));
        plan.extend(folders_above_project(layout).map(|folder| (folder, Mount::Blank)));
    }
    let is_layered = |path: &PathBuf| layout.caches.contains(path) && path.is_dir();
    // A folder inside another readable one is there already, and may be a link that only makes sense there.
    let is_covered = |path: &PathBuf| {
        let holds_it = |other: &PathBuf| other != path && path.starts_with(other) && !layout.home.starts_with(other);
        is_layered(path) || layout.readable.iter().any(|other| holds_it(other) && other.exists())
    };
    let bind =
        |path: &PathBuf, is_writable| Some((path.clone(), Mount::Bind { source: path.real_path().ok()?, is_writable }));
    plan.extend(layout.readable.iter().filter(|path| !is_covered(path)).filter_map(|path| bind(path, false)));
    for path in &layout.caches {
        let layer = storage.join(&digest(path.as_os_str().as_encoded_bytes())[..16]);
        if is_layered(path) {
            let lower = path.real_path()?;
            plan.push((path.clone(), Mount::Layered { lower, upper: layer.join("upper"), work: layer.join("work") }));
        }
    }
    if !layout.cache_home.starts_with(&layout.home) && layout.cache_home.is_dir() {
        plan.push((layout.cache_home.clone(), Mount::Own(storage.join("cache"))));
    }
    plan.extend(layout.writable.iter().filter_map(|path| bind(path, !layout.is_read_only)));
    for Layer { place, lower, upper } in layout.layers.iter().cloned() {
        // An earlier sandbox may still be using its own.
        let work = upper.with_extension(format!("work-{:08x}", fastrand::u32(..)));
        plan.push((place, Mount::Layered { lower, upper, work }));
    }
    plan.extend(layout.hidden.iter().map(|path| (path.clone(), Mount::Hide)));
    plan.sort_by_key(|(path, _)| path.iter().count());

    for (index, (path, mount)) in plan.iter().enumerate() {
        if let Mount::Layered { work, .. } = mount {
            // A layer that did not wait for the disk leaves a mark there, which would stop it from being used again.
            fs::remove_dir_all(work).ok();
            fs::create_dir_all(work)?;
        }
        if let Some(backing) = mount.backing() {
            fs::create_dir_all(backing)?;
        }
        let parent = plan[..index].iter().rfind(|(above, _)| path.starts_with(above));
        if let Some((above, backing)) = parent.and_then(|(above, parent)| Some((above, parent.backing()?))) {
            storage::clear_way(backing, path.strip_prefix(above)?, !path.is_file());
        }
    }
    Ok(plan)
}

/// In a home folder that takes any change, a new folder beside the project would seem to be the user's. So the folders
/// that lead down to the project are read-only.
fn folders_above_project(layout: &Layout) -> impl Iterator<Item = PathBuf> {
    let mut folders = std::collections::BTreeSet::new();
    for path in &layout.writable {
        let below_home: Vec<_> = path.strip_prefix(&layout.home).into_iter().flatten().collect();
        if let [first, _, ..] = below_home[..]
            && !first.as_encoded_bytes().starts_with(b".")
        {
            folders.insert(layout.home.join(first));
        }
    }
    folders.into_iter().filter(|folder| !layout.readable.iter().chain(&layout.caches).any(|own| own == folder))
}
