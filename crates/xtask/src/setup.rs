//! Installs what the tests need: Python tools in `.venv`, the wheel, and GPU drivers that run on the processor.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{Result, command, output, run};

/// A GPU target that needs no GPU.
pub struct SoftwareGpu {
    pub target: &'static str,
    pub packages: &'static [&'static str],
}

pub const SOFTWARE_GPUS: [SoftwareGpu; 3] = [
    SoftwareGpu { target: "host-opencl", packages: &["pocl-opencl-icd", "ocl-icd-libopencl1"] },
    SoftwareGpu { target: "host-vulkan", packages: &["mesa-vulkan-drivers", "libvulkan1"] },
    SoftwareGpu { target: "host-openglcompute", packages: &["libegl1", "libegl-mesa0", "libgl1-mesa-dri"] },
];

pub fn python_tools() -> Result {
    environment(".venv", "crates/xtask/requirements.txt")
}

pub fn environment(folder: &str, requirements: &str) -> Result {
    if !Path::new(folder).join("bin/pip").exists() {
        run(command("python3 -m venv").arg(folder))?;
    }
    run(pip_install(folder).args(["-r", requirements]))
}

fn pip_install(environment: &str) -> Command {
    command(&format!("{environment}/bin/pip install --quiet --disable-pip-version-check"))
}

/// The `ptxas` of NVIDIA's wheel, which exists only for Linux.
pub fn ptxas() -> Option<PathBuf> {
    let packages = output(command(".venv/bin/python -c").arg("import site; print(site.getsitepackages()[0])"))?;
    Some(Path::new(&packages).join("nvidia/cuda_nvcc/bin/ptxas")).filter(|ptxas| ptxas.exists())
}

/// Builds the wheel in the profile of the Rust tests, so that the two share dependencies, and installs it.
pub fn wheel() -> Result {
    install_wheel(".venv", "--profile dev --features wgpu,shared-build")
}

pub fn install_wheel(environment: &str, options: &str) -> Result {
    let folder = Path::new("target/wheel");
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    run(command(&format!("{environment}/bin/maturin build {options} --compatibility linux --out")).arg(folder))?;
    let wheel = std::fs::read_dir(folder)?.next().ok_or("maturin built no wheel")??.path();
    run(pip_install(environment).args(["--no-deps", "--force-reinstall"]).arg(wheel))
}

impl SoftwareGpu {
    pub fn is_installed(&self) -> bool {
        let statuses = output(command(r"dpkg-query --show --showformat=${db:Status-Status}\n").args(self.packages));
        statuses.is_some_and(|statuses| statuses.lines().all(|status| status == "installed"))
    }
}

/// Installs the missing drivers, if this is Debian or its like and that takes no password.
pub fn software_gpus() -> Result {
    let missing: Vec<_> = SOFTWARE_GPUS.iter().filter(|gpu| !gpu.is_installed()).flat_map(|gpu| gpu.packages).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let is_root = output(&mut command("id -u")).is_some_and(|id| id == "0");
    let sudo = if is_root { "" } else { "sudo --non-interactive" };
    let apt = format!("{sudo} env DEBIAN_FRONTEND=noninteractive apt-get -qq");
    run(&mut command(&format!("{apt} update")))?;
    run(command(&format!("{apt} install --yes --no-install-recommends")).args(missing))
}
