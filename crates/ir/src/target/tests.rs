//! Target strings and what follows from them. The expected strings and sizes are those that Halide 21 gives.

use super::*;
use crate::{DeviceApi, Type};

fn target(text: &str) -> Target {
    text.parse().unwrap()
}

#[test]
fn strings_print_in_canonical_order() {
    for (text, canonical) in [
        ("x86-64-linux-tune_znver3-vector_bits_256-avx2", "x86-64-linux-tune_znver3-avx2-vector_bits_256"),
        ("linux-sse41-cuda-64-avx-x86-avx", "x86-64-linux-avx-cuda-sse41"),
        ("x86-64-linux-tune_generic-vector_bits_0", "x86-64-linux"),
        ("arm-64-osx-trace_stores-trace_loads-trace_realizations", "arm-64-osx-trace_all"),
        ("hexagon-32-noos-hvx_128", "hexagon-32-noos-hvx-hvx_128"),
    ] {
        assert_eq!(target(text).to_string(), canonical);
    }
}

#[test]
fn malformed_strings_name_the_cause() {
    for (text, cause) in [
        ("cuda", "does not give the architecture"),
        ("x86-64", "does not give the system"),
        ("host-cudaa", "\"cudaa\" is no"),
        ("cuda-host", "\"host\" is no"),
        ("x86-64-linux-", "\"\" is no"),
        ("x86-64-linux-arm", "architecture twice"),
        ("host-vector_bits_x", "not a number"),
        ("arm-64-linux-avx2", "`avx2` is not one of arm"),
    ] {
        let error = text.parse::<Target>().unwrap_err();
        assert!(error.message.contains(cause), "{text}: {error}");
    }
}

#[test]
fn the_host_has_no_accelerator_and_runs_here() {
    assert_eq!(target(""), Target::host());
    assert_eq!(target("host").default_gpu_api(), None);
    assert_eq!(target("host-cuda").check_runs_here().and(Target::host().check_supported()), Ok(()));
}

#[test]
fn a_target_runs_only_where_its_instructions_exist() {
    let machine = target("x86-64-linux-avx2");
    assert_eq!(target("x86-64-linux-sse41-opencl").check_runs_on(&machine), Ok(()));
    assert!(target("x86-64-linux-avx512").check_runs_on(&machine).unwrap_err().message.contains("lacks `avx512`"));
    assert!(target("x86-32-linux").check_runs_on(&machine).unwrap_err().message.contains("it is x86-64-linux"));
}

#[test]
fn features_imply_others_without_listing_them() {
    let server = target("x86-64-linux-avx512_sapphirerapids");
    assert!(server.has(Feature::Sse41) && server.has(Feature::Fma) && !server.lists(Feature::Sse41));
    assert!(!server.has(Feature::Avx512Knl));
}

#[test]
fn natural_vector_sizes() {
    for (text, sizes) in [
        ("x86-64-linux", [16, 4, 4]),
        ("x86-64-linux-avx", [16, 4, 8]),
        ("x86-64-linux-avx2", [32, 8, 8]),
        ("x86-64-linux-avx512", [32, 8, 16]),
        ("x86-64-linux-avx512_zen4", [64, 16, 16]),
        ("arm-64-linux-vector_bits_256", [16, 4, 4]),
        ("arm-64-linux-sve2-vector_bits_256", [32, 8, 8]),
        ("wasm-32-wasmrt", [1, 1, 1]),
    ] {
        assert_eq!([Type::U8, Type::I32, Type::F32].map(|ty| target(text).natural_vector_size(ty)), sizes, "{text}");
    }
}

#[test]
fn gpu_features() {
    let apis: Vec<_> = target("host-vulkan-cuda-opencl").gpu_apis().collect();
    assert_eq!(apis, [DeviceApi::OpenCl, DeviceApi::Cuda, DeviceApi::Vulkan]);
    assert_eq!(target("host-cuda-cuda_capability_86-cuda_capability_61").cuda_capability(), Some(86));
    assert_eq!(target("host-cuda").cuda_capability(), None);
}

#[test]
fn unimplemented_features_parse_but_are_refused_by_name() {
    assert!(target("host-msan").check_supported().unwrap_err().message.contains("`msan`"));
}

#[test]
fn random_strings_are_refused_or_survive_printing() {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let mut words = vec!["host", "32", "64", "trace_all", "hvx_128", "vector_bits_512", "vector_bits_99999999999"];
    words.extend(Arch::ALL.iter().map(|word| word.name()).chain(Os::ALL.iter().map(|word| word.name())));
    words.extend(Processor::ALL.iter().map(|word| word.name()).chain(Feature::ALL.iter().map(|word| word.name())));
    let mut accepted = 0;
    for _ in 0..10_000 {
        let mut text = ["host", "x86-64-linux", "arm-32-android", ""][below(4)].to_owned();
        for _ in 0..below(6) {
            text = format!("{text}-{}", words[below(words.len())]);
        }
        match below(8) {
            0 => text.truncate(below(text.len() + 1)),
            1 => text.insert(below(text.len() + 1), ['-', '_', '\0', ' ', '9', 'é', '+'][below(7)]),
            _ => {}
        }
        match text.parse::<Target>() {
            Ok(parsed) => {
                assert_eq!(parsed.to_string().parse().as_ref(), Ok(&parsed), "{text}");
                assert!(parsed.natural_vector_size(Type::F64) >= 1);
                accepted += 1;
            }
            Err(error) => assert_eq!(error.kind, crate::ErrorKind::Target, "{text}"),
        }
    }
    assert!((1000..9000).contains(&accepted), "{accepted}");
}
