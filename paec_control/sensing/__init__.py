"""The 11 numbers of the state: four errors, three pressures and four context signals."""
