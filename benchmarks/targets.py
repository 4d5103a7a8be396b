"""Printing a figure beside its target."""


class Targets:
    missed = 0

    def judge(self, what, found, unit, *, least=None, most=None):
        target = f"at least {least}" if most is None else f"at most {most}"
        line = f"{what}: {found:.2f} {unit} ({target})"
        if found >= least if most is None else found <= most:
            print(f"  holds   {line}")
        else:
            self.miss(line)

    def miss(self, line):
        self.missed += 1
        print(f"  MISSED  {line}")
