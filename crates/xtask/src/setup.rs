//! Installs what the tests need: Python tools in `.venv`, the wheel, and Debian's packages.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Result, command, output, run};

/// Debian's packages that some tests need. Outside CI, those tests skip themselves if one is missing.
pub struct Need<'a> {
    pub name: &'static str,
    pub packages: &'a [&'a str],
}

/// GPU targets that need no GPU.
pub const SOFTWARE_GPUS: &[Need] = &[
    Need { name: "host-opencl", packages: &["pocl-opencl-icd", "ocl-icd-libopencl1"] },
    Need { name: "host-vulkan", packages: &["mesa-vulkan-drivers", "libvulkan1"] },
    Need { name: "host-openglcompute", packages: &["libegl1", "libegl-mesa0", "libgl1-mesa-dri"] },
];

pub const TOOLS: &[Need] = &[
    Need { name: "C and C++ callers", packages: &["g++", "cmake", "valgrind", "libpng-dev", "libjpeg-dev"] },
    Need { name: "AArch64 code", packages: &["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"] },
    Need { name: "HTML pages", packages: &["chromium"] },
];

pub fn python_tools() -> Result {
    environment(".venv", "crates/xtask/requirements.txt")
}

pub const TORCH_PYTHON: &str = "target/torch/bin/python";

/// An environment with conda-forge's PyTorch for the processor alone, since PyPI's brings 3 GB of CUDA.
pub fn torch() -> Result {
    if Path::new(TORCH_PYTHON).exists() {
        return Ok(());
    }
    let create = "micromamba create --yes --quiet --override-channels --channel conda-forge --prefix ./target/torch";
    run(command(create).args(["python=3.11", "pytorch=2.13.0=cpu*", "numpy", "pip", "pytest", "scipy"]))
}

pub fn environment(folder: &str, requirements: &str) -> Result {
    if !Path::new(folder).join("bin/pip").exists() {
        run(command("python3 -m venv").arg(folder))?;
    }
    run(pip_install(&format!("{folder}/bin/python")).args(["-r", requirements]))
}

fn pip_install(python: &str) -> Command {
    command(&format!("{python} -m pip install --quiet --disable-pip-version-check --no-compile"))
}

/// The `ptxas` of NVIDIA's wheel, which exists only for Linux.
pub fn ptxas() -> Option<PathBuf> {
    let packages = output(command(".venv/bin/python -c").arg("import site; print(site.getsitepackages()[0])"))?;
    Some(Path::new(&packages).join("nvidia/cuda_nvcc/bin/ptxas")).filter(|ptxas| ptxas.exists())
}

/// Builds the wheel in the profile of the Rust tests, so that the two share dependencies.
pub fn test_wheel() -> Result<PathBuf> {
    wheel(".venv", "--profile dev --features wgpu,shared-build")
}

pub fn python_package() -> Result {
    python_tools()?;
    install(".venv/bin/python", &test_wheel()?)
}

pub fn wheel(environment: &str, options: &str) -> Result<PathBuf> {
    let folder = Path::new("target/wheel");
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    run(command(&format!("{environment}/bin/maturin build {options} --compression-method stored --out")).arg(folder))?;
    Ok(std::fs::read_dir(folder)?.next().ok_or("maturin built no wheel")??.path())
}

pub fn install(python: &str, wheel: &Path) -> Result {
    run(pip_install(python).args(["--no-deps", "--force-reinstall"]).arg(wheel))
}

impl Need<'_> {
    pub fn is_installed(&self) -> bool {
        let statuses = output(command(r"dpkg-query --show --showformat=${db:Status-Status}\n").args(self.packages));
        statuses.is_some_and(|statuses| statuses.lines().all(|status| status == "installed"))
    }
}

/// Installs the missing packages, if this is Debian or its like and that takes no password.
pub fn debian<'a>(needs: impl IntoIterator<Item = &'a Need<'a>>) -> Result {
    let missing: Vec<_> =
        needs.into_iter().filter(|need| !need.is_installed()).flat_map(|need| need.packages).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let is_root = output(&mut command("id -u")).is_some_and(|id| id == "0");
    let sudo = if is_root { "" } else { "sudo --non-interactive" };
    let apt = format!("{sudo} env DEBIAN_FRONTEND=noninteractive apt-get -qq");
    run(&mut command(&format!("{apt} update")))?;
    run(command(&format!("{apt} install --yes --no-install-recommends")).args(missing))
}
