#include "cpu/openmp.h"

#include <dlfcn.h>
#include <link.h>
#include <omp.h>

#include <cstring>
#include <utility>

extern "C" int dnnl_get_effective_cpu_isa();

namespace pf::cpu {
namespace {

// The address that the loader gave to a library's calls of `name`. No API tells it, so this reads
// the library's tables of relocations.
[[maybe_unused]] void* bound_address(void* within_library, const char* name) {
  Dl_info info;
  link_map* library;
  if (!dladdr1(within_library, &info, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP))
    return nullptr;
  const auto entry = [&](int tag) -> uintptr_t {
    for (const Elf64_Dyn* at = library->l_ld; at->d_tag != DT_NULL; ++at) {
      if (at->d_tag == tag) return at->d_un.d_val;
    }
    return 0;
  };
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(entry(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(entry(DT_STRTAB));
  // Paddle 3's oneDNN has it in the first table, and Paddle 2's in the second.
  for (const auto& [table, bytes] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const auto* slots = reinterpret_cast<const Elf64_Rela*>(entry(table));
    for (size_t i = 0, count = entry(bytes) / sizeof *slots; i < count; ++i) {
      if (std::strcmp(names + symbols[ELF64_R_SYM(slots[i].r_info)].st_name, name) == 0)
        return *reinterpret_cast<void**>(library->l_addr + slots[i].r_offset);
    }
  }
  return nullptr;
}

void* within_runtime() {
#ifdef PF_WITH_ONEDNN
  void* within_onednn = reinterpret_cast<void*>(dnnl_get_effective_cpu_isa);
  if (void* address = bound_address(within_onednn, "omp_get_max_threads")) return address;
#endif
  return reinterpret_cast<void*>(omp_get_max_threads);
}

OpenMp find_runtime() {
  Dl_info info;
  dladdr(within_runtime(), &info);
  void* library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  const auto query = [&](const char* name) {
    return reinterpret_cast<int (*)()>(dlsym(library, name));
  };
  return {reinterpret_cast<decltype(OpenMp::parallel)>(dlsym(library, "GOMP_parallel")),
          query("omp_get_max_threads"), query("omp_get_num_threads"), query("omp_get_thread_num")};
}

}  // namespace

const OpenMp& openmp() {
  static const OpenMp runtime = find_runtime();
  return runtime;
}

}  // namespace pf::cpu
