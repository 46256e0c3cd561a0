//! Writing a key file is atomic.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tenfold_groth16::{Backend, Progress, Result, write_test_key};
use tenfold_pce::toy::Toy;

fn write(folder: &Path, progress: Progress<'_>) -> Result<()> {
    let toy = Toy {
        blocks: 1,
        rounds: 1,
        secret: 0,
    };
    let (params, vk) = (folder.join("toy.params"), folder.join("toy.vk"));
    write_test_key(&params, &vk, &toy.pce(), 5, &Backend::Cpu, progress)
}

#[test]
fn an_interrupted_write_leaves_the_old_key_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let params = folder.path().join("toy.params");
    fs::write(&params, "the old key").unwrap();
    let interrupt = |done, total| assert!(done < total / 2, "interrupted");
    assert!(std::panic::catch_unwind(|| write(folder.path(), &interrupt)).is_err());
    assert_eq!(fs::read(params).unwrap(), b"the old key");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_key_has_the_mode_of_any_new_file_even_in_place_of_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("other"), "").unwrap();
    symlink(path("other"), path("toy.params")).unwrap();
    write(folder.path(), &|_, _| {}).unwrap();
    let mode = |name| {
        fs::symlink_metadata(path(name))
            .unwrap()
            .permissions()
            .mode()
    };
    assert_eq!([mode("toy.params"), mode("toy.vk")], [mode("other"); 2]);
}
