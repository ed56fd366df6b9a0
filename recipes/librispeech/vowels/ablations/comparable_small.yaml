# The same, with a single Gaussian on nine atoms for each vowel.
include: [comparable.yaml]

n_clusters: 1
n_components: 1
