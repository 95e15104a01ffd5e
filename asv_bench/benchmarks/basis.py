from .common import Timed, noisy, public, sizes


class Matrices(Timed):
    params = [sizes(400, 4000), [2, 32], ["gaussian", "thin_plate_spline", "distance"]]
    param_names = ["rows", "inputs", "kernel"]

    def setup(self, rows, inputs, kernel):
        basis = public("basis_matrix")
        self.make = lambda X: basis(X, spread=inputs**0.5, kernel=kernel)
        if kernel == "distance":
            self.make = public("distance_matrix")
        self.X = noisy(rows, inputs)[0]
        self.make(self.X[:2])

    def time_matrix(self, *_):
        self.make(self.X)

    def peakmem_matrix(self, *_):
        self.make(self.X)
