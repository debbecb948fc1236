//! A kernel to boot, and whatever lies beside it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::cache::{self, IMAGE};
use crate::config::Config;
use crate::detectors::{self, Unseen};
use crate::error::{Context, Error};
use crate::gaps::{self, Gap};
use crate::kept;
use crate::profile::Profile;

const HELP: &str = "give --kernel a kernel's build folder, or its arch/x86/boot/bzImage";

// Offsets in the setup header (Documentation/arch/x86/boot.rst).
const SETUP_SECTS: usize = 0x1f1;
const SYSSIZE: usize = 0x1f4;
const MAGIC: usize = 0x202;
const PROTOCOL: usize = 0x206;
const KERNEL_VERSION: usize = 0x20e;
const XLOADFLAGS: usize = 0x236;
const HEADER_END: usize = XLOADFLAGS + 2;
/// The first protocol version that has `xloadflags`.
const PROTOCOL_2_12: u16 = 0x20c;
const XLF_KERNEL_64: u16 = 1;
const SECTOR: usize = 512;
/// The version text starts within 64 KiB of the first sector's end.
const SETUP_LIMIT: u64 = 0x1_0400;

#[derive(Clone, Debug)]
pub struct Kernel {
    /// The bzImage, as an absolute path.
    pub image: PathBuf,
    pub vmlinux: Option<PathBuf>,
    /// As `uname -r` prints it.
    pub release: String,
    pub config: Option<Config>,
}

impl Kernel {
    /// Opens a build folder or a bzImage; with `None`, the cached `fast` kernel.
    pub fn open(path: Option<&Path>) -> Result<Self, Error> {
        let given = match path {
            Some(path) => path.to_owned(),
            None => cache::cached(Profile::Fast).ok_or_else(|| {
                Error::bad_input("the test kernel is not built yet")
                    .help("run `trapline kernel build`, or pass your own with --kernel")
            })?,
        };
        let image = find_image(&given)?;
        let release = read_release(&image)?;

        let folder = build_folder(&image).or(image.parent()).unwrap_or(&image);
        let name = image.file_name().unwrap_or_default().to_string_lossy();
        let (config, vmlinux) = match name.strip_prefix("vmlinuz-") {
            Some(version) => (format!("config-{version}"), format!("vmlinux-{version}")),
            None => (".config".to_owned(), "vmlinux".to_owned()),
        };
        let existing = |name: String| Some(folder.join(name)).filter(|path| path.is_file());
        let config = existing(config)
            .map(|path| Config::read(&path))
            .transpose()?;
        let installed = || first_file(installed_debug_files(&image, "vmlinux"));
        let vmlinux = existing(vmlinux).or_else(installed);
        Ok(Self {
            image,
            vmlinux,
            release,
            config,
        })
    }

    /// A hash of the image, which tells whether stored coverage belongs to this kernel.
    pub fn identity(&self) -> Result<String, Error> {
        let hash = File::open(&self.image)
            .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
        Ok(hash.cannot_read(&self.image, HELP)?.to_string())
    }

    /// The source tree and the build folder, which are the same for a build in place.
    pub fn headers(&self) -> Option<(PathBuf, PathBuf)> {
        let folder = build_folder(&self.image)?;
        let of_kept = folder.join(kept::BUILD_LINK).canonicalize().ok();
        let build = Some(of_kept.as_deref().unwrap_or(folder));
        let build = build.filter(|dir| dir.join("include/generated").is_dir())?;
        let source = [build.to_owned(), build.join("source")]
            .into_iter()
            .find(|tree| tree.join("include/linux/kernel.h").is_file())?;
        Some((source.canonicalize().ok()?, build.to_owned()))
    }

    /// Its `System.map`.
    pub fn symbol_map(&self) -> Option<PathBuf> {
        // Beside the image, or at the top of the build folder: arch/x86/boot is three levels down.
        let folders = [1, 4].map(|level| self.image.ancestors().nth(level));
        let names = [format!("System.map-{}", self.release), "System.map".into()];
        let beside = (folders.iter().flatten())
            .flat_map(|folder| names.iter().map(|name| folder.join(name)));
        // Where Debian installs one with the debug information, the one in /boot is a stub.
        first_file(
            installed_debug_files(&self.image, "System.map")
                .into_iter()
                .chain(beside),
        )
    }

    /// The options that it lacks, the most pressing first. Without `config`, none are known.
    pub fn gaps(&self) -> Vec<Gap> {
        self.config.as_ref().map(gaps::find).unwrap_or_default()
    }

    /// The kinds of bug that it cannot show. Without `config`, they are not known.
    pub fn unseen(&self) -> Option<Vec<Unseen>> {
        self.config.as_ref().map(detectors::unseen)
    }
}

fn first_file(paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    paths.into_iter().find(|path| path.is_file())
}

/// Where distributions put the file of this name for `ROOT/boot/vmlinuz-VERSION`, or for
/// `ROOT/usr/lib/modules/VERSION/vmlinuz`. `ROOT` may be a folder of unpacked packages.
fn installed_debug_files(image: &Path, name: &str) -> Vec<PathBuf> {
    let image = image.to_string_lossy();
    let in_modules = || {
        let (root, version) = image
            .strip_suffix("/vmlinuz")?
            .rsplit_once("/lib/modules/")?;
        Some((root.trim_end_matches("/usr"), version))
    };
    let Some((root, version)) = image.rsplit_once("/boot/vmlinuz-").or_else(in_modules) else {
        return Vec::new();
    };
    let places = [
        format!("debug/boot/{name}-{version}"),
        format!("debug/lib/modules/{version}/{name}"),
        format!("debug/usr/lib/modules/{version}/{name}"),
        format!("modules/{version}/build/{name}"),
    ];
    Vec::from(places.map(|place| format!("{root}/usr/lib/{place}").into()))
}

fn build_folder(image: &Path) -> Option<&Path> {
    image.ancestors().nth(4).filter(|_| image.ends_with(IMAGE))
}

fn find_image(given: &Path) -> Result<PathBuf, Error> {
    let path = given.canonicalize().cannot_read(given, HELP)?;
    let image = [path.join(IMAGE), path.join("bzImage"), path]
        .into_iter()
        .find(|path| path.is_file());
    let image = image.ok_or_else(|| {
        Error::bad_input(format!(
            "{} is no bzImage, and holds no {IMAGE}",
            given.display()
        ))
        .help("build it first, with `make` or with `trapline kernel build --source TREE`")
    })?;
    image.canonicalize().cannot_read(&image, HELP)
}

fn read_release(image: &Path) -> Result<String, Error> {
    let mut setup = Vec::new();
    let size = File::open(image)
        .and_then(|file| {
            (&file).take(SETUP_LIMIT).read_to_end(&mut setup)?;
            Ok(file.metadata()?.len())
        })
        .cannot_read(image, HELP)?;
    parse_release(&setup, size).map_err(|(fault, help)| {
        Error::bad_input(format!("{} {fault}", image.display())).help(help)
    })
}

/// Fails with what is wrong and what to do.
fn parse_release(setup: &[u8], file_size: u64) -> Result<String, (&'static str, &'static str)> {
    if setup.starts_with(b"\x7fELF") {
        return Err(("is an ELF file, such as vmlinux, and not a bzImage", HELP));
    }
    if setup.len() < HEADER_END || !setup[MAGIC..].starts_with(b"HdrS") {
        return Err(("is not an x86 bzImage", HELP));
    }
    let word = |at: usize| u16::from_le_bytes([setup[at], setup[at + 1]]);
    if word(PROTOCOL) < PROTOCOL_2_12 || word(XLOADFLAGS) & XLF_KERNEL_64 == 0 {
        return Err(("is not a 64-bit kernel", "set CONFIG_64BIT=y and rebuild"));
    }
    // The size is in paragraphs of 16 bytes, and the last need not be full.
    let paragraphs = u64::from(word(SYSSIZE)) | u64::from(word(SYSSIZE + 2)) << 16;
    let setup_size = (u64::from(setup[SETUP_SECTS]) + 1) * SECTOR as u64;
    if file_size < setup_size + paragraphs.saturating_sub(1) * 16 {
        return Err(("is cut short", "copy it or build it again"));
    }
    let version = match word(KERNEL_VERSION) {
        0 => &[],
        offset => setup
            .get(SECTOR + usize::from(offset)..)
            .unwrap_or_default(),
    };
    let release = version
        .iter()
        .take(64)
        .take_while(|byte| byte.is_ascii_graphic());
    let release: String = release.copied().map(char::from).collect();
    Ok(if release.is_empty() {
        "unknown".to_owned()
    } else {
        release
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::gaps::Need;
    use crate::tests::write;

    fn image() -> Vec<u8> {
        let mut image = vec![0; 2048];
        let mut put = |at: usize, bytes: &[u8]| image[at..at + bytes.len()].copy_from_slice(bytes);
        put(SETUP_SECTS, &[1]);
        put(SYSSIZE, &[64]);
        put(MAGIC, b"HdrS\x0f\x02");
        put(KERNEL_VERSION, &[0, 1]);
        put(XLOADFLAGS, &[1]);
        put(0x300, b"6.12.3-test (a@b) #1");
        image
    }

    #[test]
    fn a_build_folder_and_its_image_open_alike() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        write(&top.join(IMAGE), image());
        for file in [
            "vmlinux",
            "include/generated/autoconf.h",
            "source/include/linux/kernel.h",
        ] {
            write(&top.join(file), "");
        }
        write(&top.join(".config"), "CONFIG_KCOV=y\n");
        for path in [top.clone(), top.join(IMAGE)] {
            let kernel = Kernel::open(Some(&path)).unwrap();
            assert_eq!(kernel.release, "6.12.3-test");
            assert_eq!(kernel.vmlinux, Some(top.join("vmlinux")));
            assert_eq!(kernel.headers(), Some((top.join("source"), top.clone())));
            assert_eq!(
                kernel.identity().unwrap(),
                blake3::hash(&image()).to_string()
            );
            assert!(kernel.config.unwrap().is_built_in("KCOV"));
        }
    }

    #[test]
    fn a_distribution_kernel_is_judged_by_the_config_beside_it() {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join("vmlinuz-6.1"), image());
        write(
            &dir.path().join("config-6.1"),
            "CONFIG_64BIT=y\nCONFIG_SERIAL_8250=m\n",
        );
        let gaps = Kernel::open(Some(&dir.path().join("vmlinuz-6.1")))
            .unwrap()
            .gaps();
        let need = |option| {
            gaps.iter()
                .find(|gap| gap.option == option)
                .map(|gap| gap.need)
        };
        assert_eq!(need("CONFIG_64BIT"), None);
        assert_eq!(need("CONFIG_SERIAL_8250"), Some(Need::Required));
        assert_eq!(need("CONFIG_KCOV"), Some(Need::Coverage));
    }

    #[test]
    fn the_files_of_a_distributions_debug_package_are_found() {
        for (kernel, debug) in [
            ("boot/vmlinuz-6.1", "usr/lib/debug/boot/NAME-6.1"),
            ("boot/vmlinuz-6.1", "usr/lib/debug/lib/modules/6.1/NAME"),
            (
                "usr/lib/modules/6.1/vmlinuz",
                "usr/lib/modules/6.1/build/NAME",
            ),
        ] {
            let dir = tempfile::tempdir().unwrap();
            let root = dir.path().canonicalize().unwrap();
            let [vmlinux, map] =
                ["vmlinux", "System.map"].map(|name| root.join(debug.replace("NAME", name)));
            for file in [&vmlinux, &map, &root.join("boot/System.map-6.12.3-test")] {
                write(file, "");
            }
            write(&root.join(kernel), image());
            let kernel = Kernel::open(Some(&root.join(kernel))).unwrap();
            assert_eq!(kernel.symbol_map(), Some(map));
            assert_eq!(kernel.vmlinux, Some(vmlinux));
        }
    }

    #[test]
    fn files_that_cannot_boot_are_refused_with_the_reason() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("kernel");
        let mut narrow = image();
        narrow[XLOADFLAGS] = 0;
        for (bytes, reason) in [
            (&b""[..], "not an x86 bzImage"),
            (b"\x7fELF", "vmlinux"),
            (&narrow, "not a 64-bit kernel"),
            (&image()[..1500], "cut short"),
        ] {
            fs::write(&path, bytes).unwrap();
            let error = Kernel::open(Some(&path)).unwrap_err();
            assert!(
                (error.is_bad_input()) && error.to_string().contains(reason),
                "{error}"
            );
        }
        assert!(
            Kernel::open(Some(dir.path()))
                .unwrap_err()
                .to_string()
                .contains("build it first")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_header_gives_an_error_or_a_printable_release(
            damage in prop::collection::vec((SETUP_SECTS..0x310, any::<u8>()), 0..40),
            length in 0..2048_usize,
        ) {
            let mut image = image();
            for (at, byte) in damage {
                image[at] = byte;
            }
            if let Ok(release) = parse_release(&image[..length], u64::MAX) {
                prop_assert!(!release.is_empty() && release.bytes().all(|b| b.is_ascii_graphic()));
            }
        }
    }
}
