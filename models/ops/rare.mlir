func.func @main(%x: tensor<13xf32>, %halves: tensor<13xf32>, %n: tensor<13xi32>)
    -> (tensor<13xf32>, tensor<13xf32>, tensor<13xi32>, tensor<13xf32>) {
  %root = stablehlo.cbrt %x : tensor<13xf32>
  %half = stablehlo.constant dense<0.5> : tensor<13xf32>
  %ties = stablehlo.multiply %halves, %half : tensor<13xf32>
  %away = stablehlo.round_nearest_afz %ties : tensor<13xf32>
  %zeros = stablehlo.count_leading_zeros %n : tensor<13xi32>
  %mapped = "stablehlo.map"(%x, %halves) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %difference = stablehlo.subtract %a, %b : tensor<f32>
      stablehlo.return %difference : tensor<f32>
  }) {dimensions = array<i64: 0>} : (tensor<13xf32>, tensor<13xf32>) -> tensor<13xf32>
  return %root, %away, %zeros, %mapped
      : tensor<13xf32>, tensor<13xf32>, tensor<13xi32>, tensor<13xf32>
}
