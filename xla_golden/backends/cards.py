"""What XLA's GPU compiler needs to know of a card in order to compile without it."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Card:
    name: str
    compute_capability: tuple[int, int]
    cores: int
    clock_ghz: float
    memory_gb: int
    bandwidth_gb_per_second: int
    l2_cache_mib: int
    shared_memory_kib: int
    fpus_per_core: int = 128
    threads_per_core: int = 2048

    def target_config(self) -> str:
        """A GpuTargetConfigProto, as text."""
        major, minor = self.compute_capability
        fields = {
            "threads_per_block_limit": 1024,
            "threads_per_warp": 32,
            "shared_memory_per_block": 48 * 1024,
            "shared_memory_per_block_optin": (self.shared_memory_kib - 1) * 1024,
            "shared_memory_per_core": self.shared_memory_kib * 1024,
            "threads_per_core_limit": self.threads_per_core,
            "core_count": self.cores,
            "fpus_per_core": self.fpus_per_core,
            "block_dim_limit_x": 2**31 - 1,
            "block_dim_limit_y": 2**16 - 1,
            "block_dim_limit_z": 2**16 - 1,
            "memory_bandwidth": self.bandwidth_gb_per_second * 10**9,
            "l2_cache_size": self.l2_cache_mib * 2**20,
            "clock_rate_ghz": self.clock_ghz,
            "device_memory_size": self.memory_gb * 10**9,
            "registers_per_core_limit": 2**16,
            "registers_per_block_limit": 2**16,
        }
        return "\n".join(
            [
                "gpu_device_info {",
                f"  cuda_compute_capability {{ major: {major} minor: {minor} }}",
                *(f"  {name}: {value}" for name, value in fields.items()),
                "}",
                'platform_name: "CUDA"',
                "dnn_version_info { major: 9 minor: 10 }",
                f'device_description_str: "{self.name}"',
            ]
        )


_H100 = Card("NVIDIA H100 80GB HBM3", (9, 0), 132, 1.98, 85, 3352, 50, 228)
CARDS = {
    "a100": Card("NVIDIA A100-SXM4-80GB", (8, 0), 108, 1.41, 85, 2039, 40, 164, fpus_per_core=64),
    "l4": Card("NVIDIA L4", (8, 9), 58, 2.04, 24, 300, 48, 100, threads_per_core=1536),
    "h100": _H100,
    "h200": replace(_H100, name="NVIDIA H200", memory_gb=150, bandwidth_gb_per_second=4800),
}
