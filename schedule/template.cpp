#include <gamut/schedule/internal/templates.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {

Knobs Space::initial() const {
  Knobs settings;
  for (const Knob& knob : knobs) settings[knob.name] = knob.initial;
  return settings;
}

bool Space::contains(const Knobs& settings) const {
  return settings.size() == knobs.size() && std::ranges::all_of(knobs, [&](const Knob& knob) {
           return settings.contains(knob.name) && gamut::contains(knob.values, settings.at(knob.name));
         });
}

Space space_for(const Kernel& kernel, const Target& target, std::span<const Template> extra) {
  std::vector<Template> all(extra.begin(), extra.end());
  all.append_range(std::to_array<Template>({{"attention", match_attention},
                                            {"winograd", match_winograd},
                                            {"matmul", match_matmul},
                                            {"window", match_window},
                                            {"elementwise", match_elementwise},
                                            {"columns", match_columns},
                                            {"rows", match_rows}}));
  for (const Template& candidate : all) {
    std::optional<Space> space = candidate.match(kernel, target);
    if (!space) continue;
    space->name = candidate.name;
    if (!space->contains(space->initial())) {
      fail("the template '{}' starts a knob at none of its values", candidate.name);
    }
    return *space;
  }
  bug("no template matches\n{}", kernel.structure());
}

}  // namespace gamut
