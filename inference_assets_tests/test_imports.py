from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_even_in_a_function_or_for_types():
    """import-linter orders the packages, and leaves out imports under TYPE_CHECKING."""
    graph = grimp.build_graph("inference_assets", cache_dir=None)
    packages = (f"inference_assets.{name}" for name in ("models", "scoring", "trees"))
    modules = [module for package in packages for module in graph.find_descendants(package)]
    imports = {module: graph.find_modules_directly_imported_by(module) for module in modules}
    # A circle raises an error that lists it.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("inference_assets.trees.packed") < order.index(
        "inference_assets.models.ensemble"
    )
